// One case: its input and right answer, then the arms side by side with their outputs, steps and logs.

const TONES = { pinned: "bad", failing: "bad", worse: "bad", better: "good", error: "unsure", changed: "plain", varies: "plain" };
const USAGE = ["seconds", "tokens", "cost"];
const OUTCOMES = { 0: "lost", 0.5: "tied", 1: "won" };

// A cell in words. That of a `compare` column says how the arm did against the baseline.
const cellText = (head, name, value) => (value === null ? "unknown" : head.compared.includes(name) ? OUTCOMES[value] : asText(value));

const markText = (kind) => (kind === "pinned" ? "must pass" : kind);

// The error that left a row with no output, if any.
const fatal = (row) => row.errors?.find(([, column]) => !column);

// Reads the lines that `trace_list.py` writes.
class Traces {
  get lines() {
    return (this.split ??= byId("traces")?.textContent.split("\n") ?? ["[]"]);
  }

  // The row's steps, log and conversation. Null if it has none, and undefined if the page had no room for them.
  read(place) {
    const line = (this.places ??= JSON.parse(this.lines.at(-1)))[place];
    if (line === null || line === undefined) return this.places.length ? line : null;
    const message = ([first, ...pieces]) => ({ ...parse(this.lines[first]), content: JSON.parse(pieces.map((piece) => this.lines[piece]).join("")) });
    const [steps, log, talk] = JSON.parse(this.lines[line]);
    let before = [];
    const step = ([model, seconds, replayed, error, reply, messages]) => {
      // An agent sends its whole history each time. Only what a step adds to it is shown.
      const continues = before.length > 0 && messages.length > before.length && before.every((each, n) => same(each, messages[n]));
      const added = messages.slice(continues ? before.length : 0).map(message);
      while (continues && added[0]?.role === "assistant") added.shift();
      before = messages;
      return { model, seconds, replayed, error, reply: reply && message(reply), added };
    };
    return { steps: steps.map(step), log, talk: talk && { messages: talk[0].map(message).map(({ role, content }) => ({ role, content })), ended: talk[1] } };
  }
}

// The first step at which two arms got another reply or another result from a tool, and why.
function parting(steps, others) {
  const results = (step) => step.added.filter((turn) => turn.role === "tool").map(turnParts);
  for (let index = 0; index < Math.max(steps.length, others.length); index++) {
    const [one, other] = [steps[index], others[index]];
    if (!one || !other) return { index, why: "only one of them takes this step" };
    if (!same(results(one), results(other))) return { index, why: "a tool gave another result" };
    if (!one.error !== !other.error) return { index, why: "one request failed" };
    if (!one.reply || !other.reply) return { index, unread: true };
    if (!same(one.reply.tool_calls, other.reply.tool_calls)) return { index, why: "the model made other tool calls" };
    if (!same(one.reply, other.reply)) return { index, why: "the model gave another reply" };
  }
  return null;
}

class CaseView {
  // `arms` are the places of the arms to show. The baseline is first, and its marks are against the side `telling`.
  constructor(head, traces, item, { arms, repeat, telling, isSearched }) {
    Object.assign(this, { head, item, arms, repeat, isSearched, telling: telling || 1 });
    const places = arms.map((arm) => repeat * head.arms.length + arm);
    this.rows = places.map((place) => item.rows[place]);
    this.traces = places.map((place) => traces.read(item.place * item.rows.length + place));
  }

  draw(chooseRepeat) {
    const { item, head } = this;
    const plain = new Painter();
    const given = new Set(Object.values(item.inputs).map(asText));
    const others = Object.entries(item.fields).filter(([, value]) => value !== item.id && !(given.has(asText(value)) && asText(value).length >= 40));
    const box = (kind, title, record) => Object.keys(record).length > 0 && element(`div.box.${kind}`, element("h4", title), element("div.searched", plain.record(record)));
    const mark = ([kind, arm, cause]) => element(`span.chip.${TONES[kind]}`, `${head.arms.length > 1 ? `${arm}: ` : ""}${kind === "pinned" ? "must pass, and fails" : kind}${cause && ` (${cause})`}`);
    return element(
      "div",
      element("h3", element("code.searched", item.id), item.marks.map(mark)),
      element("div.case", box("input", "Input", item.inputs), box("expected", head.answersTitle, item.answers)),
      head.repeats > 1 && element("div.repeats", Array.from({ length: head.repeats }, (_, repeat) => this.repeatButton(repeat, chooseRepeat))),
      this.sideBySide("answer", (side) => this.answer(side)),
      this.talks(),
      box("others", "Other fields of the case", Object.fromEntries(others)),
      this.steps(),
      this.logs(),
    );
  }

  repeatButton(repeat, choose) {
    const button = element("button", `Repeat ${repeat + 1}`);
    button.ariaPressed = repeat === this.repeat;
    button.addEventListener("click", () => choose(repeat));
    return button;
  }

  sideBySide(kind, draw) {
    const cell = (arm, side) => element(`div.box.${kind}.${side ? "new" : "old"}`, element("h4", this.head.arms[arm]), draw(side));
    return element("div.sides", this.arms.map(cell));
  }

  // Every other arm is compared with the baseline.
  opposite(list, side) {
    return list[side ? 0 : this.telling];
  }

  answer(side) {
    const [row, other] = [this.rows[side], this.opposite(this.rows, side)];
    const cells = this.head.columns.map((name, index) => ({ name, value: row.cells[index] }));
    const used = cells.filter(({ name, value }) => USAGE.includes(name) && value !== null);
    const rival = other && !fatal(other) ? other.output : undefined;
    // In a long text, what the arms share is folded away so that the differences are in sight.
    const painter = new Painter({ fold: rival !== undefined && !same(row.output, rival) && !this.isSearched });
    const isTheTalk = this.hasTalks && same(row.output, this.traces[side].talk.messages);
    const output = isTheTalk ? element("span.quiet", "The conversation below.") : row.output === "" ? element("span.quiet", "(empty)") : painter.value(row.output, rival);
    const reason = (who, text) => element("p.reason", element("b", who), " ", element("span.searched", text));
    const { compared } = this.head;
    const ruling = (column, passed) =>
      compared.includes(column) ? `A person says it ${OUTCOMES[passed]} on ${column}` : `A person ${passed ? "passed" : "failed"} ${column}`;
    const graded = cells.filter(({ name }) => !USAGE.includes(name) && (side > 0 || !compared.includes(name)));
    return [
      !fatal(row) && element("div.chips", this.chips(graded, this.arms[side])),
      !fatal(row) && element("div.output.searched", output),
      (row.errors ?? []).map(failure),
      Object.entries(row.reasons ?? {}).map(([column, text]) => text && reason(`Judge of ${column}`, text)),
      (row.labels ?? []).map(([column, passed, text]) => reason(ruling(column, passed), text)),
      used.length > 0 && element("p.usage", used.map(({ name, value }) => amount(value, name)).join(" \u00b7 ")),
    ];
  }

  // Failed columns come first.
  chips(cells, arm) {
    const order = ["bad", "unsure", "good", "plain"];
    const chip = ({ name, value }) => {
      if (value === null) return ["unsure", `${name} unknown`];
      if (this.head.compared.includes(name)) return [{ 0: "bad", 1: "good" }[value] ?? "plain", `${OUTCOMES[value]} on ${name}`];
      if (typeof value !== "boolean") return ["plain", `${name} ${amount(value)}`];
      // A tick always means good. Where true is not what is wanted, the value is spelt out beside it.
      const wanted = this.wanted(name, arm);
      const text = wanted > 0 ? name : `${name}: ${value ? "yes" : "no"}`;
      return !wanted ? ["plain", text] : value === wanted > 0 ? ["good", `\u2713 ${text}`] : ["bad", `\u2717 ${text}`];
    };
    const chips = cells.map(chip).sort(([one], [other]) => order.indexOf(one) - order.indexOf(other));
    return chips.map(([tone, text]) => element(`span.chip.${tone}`, text));
  }

  // 1 if this case should make the column true, -1 if false, as on a control, and 0 if it does not matter.
  wanted(column, arm) {
    const numbers = this.head.numbers.filter((number) => number.column === column);
    if (!numbers.length) return this.item.fields.control ? 0 : 1;
    return numbers.find((number) => number.values[arm][this.item.place] !== null)?.sign ?? 0;
  }

  get hasTalks() {
    return this.traces.every((trace) => trace?.talk);
  }

  // What every arm's conversation shares is drawn once, and the rest side by side.
  talks() {
    if (!this.hasTalks) return null;
    const talks = this.traces.map((trace) => trace.talk);
    const longest = Math.max(...talks.map((talk) => talk.messages.length));
    let shared = 0;
    while (shared < longest && talks.every((talk) => same(talk.messages[shared], talks[0].messages[shared]))) shared++;
    const ending = (side) => element("p.usage", talks[side].ended ? "The user ended the conversation." : fatal(this.rows[side]) ? "An error cut the conversation short." : "The conversation was stopped before the user ended it.");
    const start = element("div.box.talk.searched", new Painter().conversation(talks[0].messages.slice(0, shared)));
    const title = element("h4.part", "Conversation");
    if (shared === longest && talks.every((talk) => talk.ended === talks[0].ended)) {
      start.append(ending(0));
      return element("div.talks", title, talks.length > 1 && element("p.parted", "Every arm had this same conversation."), start);
    }
    const rest = (side) => {
      const [own, other] = [talks[side], this.opposite(talks, side)].map((talk) => talk.messages.slice(shared));
      // Past the first difference the turns answer other things, so only that one is marked.
      const turns = own.map((turn, index) => new Painter().turn(turn, index ? undefined : other[0]));
      return [element("div.conversation.searched", turns), ending(side)];
    };
    const parted = element("p.parted", element("span.chip.unsure", `The conversations part at message ${shared + 1}`));
    return element("div.talks", title, shared > 0 && start, parted, this.sideBySide("talk", rest));
  }

  steps() {
    if (this.traces.includes(undefined)) return element("p.quiet", "This page had no room for this case's steps and log. To see them: ", element("code", "scaffold try --trace --case ID"));
    const lists = this.traces.map((trace) => trace?.steps ?? []);
    const count = Math.max(...lists.map((steps) => steps.length));
    if (!count) return null;
    const names = this.arms.map((arm) => this.head.arms[arm]);
    const partings = lists.slice(1).map((steps, n) => ({ arm: names[n + 1], ...parting(lists[0], steps) }));
    const summary = ({ arm, index, why, unread }) => {
      if (unread) return `${names[0]} and ${arm} cannot be compared from step ${index + 1} on: a reply could not be read.`;
      if (!why) return `${names[0]} and ${arm} got the same replies at every step.`;
      const jump = element("button.link", `step ${index + 1}`);
      jump.addEventListener("click", () => sections[index].scrollIntoView());
      return [`${names[0]} and ${arm} part at `, jump, `: ${why}.`];
    };
    const section = (_, index) => {
      const marks = partings.filter((each) => each.why && each.index === index).map(({ arm }) => element("span.chip.unsure", `${arm} parts here`));
      const title = element("summary", element("b", `Step ${index + 1}`), marks, element("span", gist(lists.map((steps) => steps[index]))));
      return unfolding(`details.step${marks.length ? ".parting" : ""}`, title, marks.length > 0 || count <= 3, () => this.sideBySide("request", (side) => this.step(lists, side, index)));
    };
    const sections = Array.from({ length: count }, section);
    return element("div.steps", element("h4.part", "Steps"), partings.map((each) => element("p.parted", summary(each))), sections);
  }

  step(lists, side, index) {
    const [step, other] = [lists[side][index], this.opposite(lists, side)?.[index]];
    if (!step) return element("p.quiet", "No such step.");
    const painter = new Painter({ fold: true });
    const facts = [step.model, step.seconds && amount(step.seconds, "seconds"), step.replayed && "replayed"];
    return [
      painter.conversation(step.added, other && paired(step.added, other.added)),
      step.error && element("div.failure", element("b", "The request failed"), " ", step.error),
      !step.reply && element("p.quiet", "The reply could not be read."),
      step.reply && !step.error && painter.turn(step.reply, other?.reply ?? undefined, "model's reply"),
      element("p.usage", facts.filter(Boolean).join(" \u00b7 ")),
    ];
  }

  logs() {
    if (!this.traces.some((trace) => trace?.log)) return null;
    const log = (side) => (this.traces[side]?.log ? element("pre", this.traces[side].log) : element("p.quiet", "Nothing logged."));
    return element("div", element("h4.part", "The app's log"), this.sideBySide("log", log));
  }
}

// For each turn, the other arm's turn to compare it with: an equal one, or else the next with its role.
function paired(turns, others) {
  const free = others.filter((other) => !turns.some((turn) => same(turn, other)));
  return turns.map((turn) => {
    if (others.some((other) => same(turn, other))) return turn;
    const index = free.findIndex((other) => other.role === turn.role);
    return index < 0 ? "" : free.splice(index, 1)[0];
  });
}

// What the arms did in one step, such as `find_order / answers`.
function gist(steps) {
  const did = (step) => (!step ? "no step" : step.error ? "fails" : step.reply?.tool_calls.map((call) => call.name).join(", ") || "answers");
  const all = steps.map(did);
  return new Set(all).size > 1 ? all.join(" / ") : all[0];
}

function failure([kind, column, message, detail]) {
  const title = element("b", `${kind} error${column ? ` in ${column}` : ""}`);
  const more = detail && element("details", element("summary", "Details"), element("pre", detail));
  return element("div.failure", title, " ", element("span.searched", message), more);
}
