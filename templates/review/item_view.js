// One item: what the app was given, its steps and its output, and what other people said of it.

const TURNS_SHOWN = 6;
const STEPS_OPEN = 2;
const STEPS_LISTED = 6;

const isInstruction = (turn) => turn.role === "system" || turn.role === "developer";
const hasFields = (record) => Object.keys(record).length > 0;

function drawItem(item) {
  const [whole, folding] = [new Painter(), new Painter({ fold: true })];
  const box = (kind, title, record) => hasFields(record) && element(`div.box.${kind}`, element("h4", title), whole.record(record));
  const output = ({ title, value, beside }) =>
    element(
      "div.box.answer",
      element("h4", title),
      element("div.value", value === "" ? element("span.quiet", "(empty)") : whole.value(value)),
      hasFields(beside) && element("div.beside", folding.record(beside)),
    );
  const step = ({ title, turns }, index) => {
    const summary = element("summary", element("b", `Step ${index + 1}`), element("span", title));
    const isOpen = item.steps.length <= STEPS_OPEN && !turns.some((turn) => isInstruction(turn) || turn.role === "user");
    return unfolding("details.step", summary, isOpen, () => folding.conversation(turns));
  };
  const list = element("div.steps", item.steps.map(step));
  const names = () => [...new Set(item.steps.map(({ title }) => title))].join(", ");
  const steps = item.steps.length <= STEPS_LISTED ? list : element("details", element("summary", `${grouped(item.steps.length)} steps: ${names()}`), list);
  const [first, second] = item.outputs;
  return [
    box("input", "Input", item.inputs),
    item.conversation.length > 0 && element("div.box.input", element("h4", "Conversation"), conversation(item.conversation)),
    item.steps.length > 0 && steps,
    first && element("div.outputs", item.outputs.map(output)),
    second && same(first.value, second.value) && element("p.quiet", "The two outputs are the same."),
    item.error && element("div.box.failure", element("b", "The call failed"), " ", item.error),
    box("expected", "Right answer", item.right_answer),
    hasFields(item.fields) && unfolding("details", element("summary", "Other fields"), !first && !item.error, () => element("div.box", folding.record(item.fields))),
  ].filter(Boolean);
}

// The end of a conversation is what the output answers, so a long one's start is folded away.
function conversation(turns) {
  const paint = (turn) => new Painter({ fold: turn.role === "tool" }).value([turn]);
  // Every trace has much the same system prompt.
  const draw = (turn) => (isInstruction(turn) ? unfolding("details", element("summary", `${turn.role} prompt`), false, () => paint(turn)) : paint(turn));
  if (turns.length <= TURNS_SHOWN + 1) return turns.map(draw);
  const earlier = turns.slice(0, -TURNS_SHOWN);
  const summary = element("summary", `${grouped(earlier.length)} earlier messages`);
  return [unfolding("details", summary, false, () => element("div", earlier.map(draw))), turns.slice(-TURNS_SHOWN).map(draw)];
}

function drawOthers(others, all) {
  const said = ({ reviewer, label, failure, right_answer, reason }) => {
    const details = [failure, ...Object.entries(right_answer).map(([name, text]) => `${name}: ${text}`), reason];
    return element("p", `${reviewer}: `, element(`b.${CHOICES[label].tone}`, label), details.filter(Boolean).map((text) => ` \u00b7 ${text}`));
  };
  const counts = others.includes(all[0]) ? `${all[0].reviewer}'s answer counts until you give one.` : "Your answer counts.";
  return isDisputed(all)
    ? element("div.caveat", element("h4", "People disagree"), others.map(said), element("p.quiet", counts))
    : element("div.box", element("h4", "Also answered by"), others.map(said));
}
