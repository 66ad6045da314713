// Going through the items: the keys, the form, undo, and the counts.

const CHOICES = {
  pass: { name: "Pass", key: "p", tone: "good" },
  fail: { name: "Fail", key: "f", tone: "bad" },
  first: { name: "First", key: "1", tone: "plain" },
  second: { name: "Second", key: "2", tone: "plain" },
  tie: { name: "Tie", key: "t", tone: "plain" },
};
const FILTERS = {
  all: ["All", () => true],
  open: ["Not answered", (answers) => !answers.length],
  failed: ["Failed", (answers) => answers[0]?.label === "fail"],
  disputed: ["Disagreements", (answers) => answers.length > 1 && isDisputed(answers)],
};
const KIND = "kind:";
const READ_AHEAD = 20;
const ROOM_FOR_BUTTONS = 80;

class Review {
  constructor(head) {
    Object.assign(this, { head, items: new Items(head), form: byId("answer"), undone: [], kinds: [], filter: "all", shown: head.keys });
    this.answers = new Answers(head, () => this.count());
    this.canFail = head.labels.includes("fail");
    this.build();
    this.listen();
    this.go(Math.max(head.keys.findIndex((key) => !this.answers.all(key).length), 0));
    this.answers.send();
  }

  build() {
    const { head } = this;
    const button = (selector, name, key, action) => {
      const node = element(selector, `${name} `, element("kbd", key));
      node.addEventListener("click", action);
      return Object.assign(node, { ariaLabel: name, ariaKeyShortcuts: key });
    };
    this.buttons = head.labels.map((label) => button(`button.${CHOICES[label].tone}`, CHOICES[label].name, CHOICES[label].key, () => this.label(label)));
    byId("verdicts").append(...this.buttons, Object.assign(button("button", "Undo", "u", () => this.undo()), { id: "undo" }));
    this.typed = head.fields.map(({ name, is_json, choices }, index) => {
      const input = element(choices.length ? "input" : "textarea");
      const list = Object.assign(element("datalist", choices.map((each) => new Option("", each))), { id: `choices-${index}` });
      input.setAttribute("list", list.id);
      const title = `Right answer${head.fields.length > 1 ? `: ${name}` : ""}${is_json ? ", as JSON" : ""} `;
      byId("right").append(element("label", element("span", title, !index && element("kbd", "r")), input), list);
      return input;
    });
    byId("kind").hidden = !this.canFail;
    byId("pin").hidden = !head.canPin;
    byId("send").hidden = !head.sentBack;
    byId("send").elements.reviewer.value = this.answers.reviewer;
  }

  listen() {
    addEventListener("keydown", (event) => this.press(event));
    this.form.addEventListener("input", ({ target }) => this.edit(target));
    byId("go-on").addEventListener("click", () => this.goOn());
    byId("previous").addEventListener("click", () => this.go(this.place - 1));
    byId("next").addEventListener("click", () => this.go(this.place + 1));
    byId("filter").addEventListener("change", ({ target }) => this.choose(target.value));
    byId("send").addEventListener("submit", (event) => {
      event.preventDefault();
      this.answers.download(event.target.elements.reviewer.value);
    });
    addEventListener("beforeunload", (event) => !this.answers.kept.works && this.answers.unsent.length && event.preventDefault());
  }

  get key() {
    return this.shown[this.place];
  }

  // Nothing can be answered before it is on the screen.
  get item() {
    return this.items.known.get(this.key);
  }

  get draft() {
    return this.answers.draft(this.key) ?? { ...BLANK, must_pass: this.item?.must_pass ?? false };
  }

  press(event) {
    const { target, key } = event;
    if (event.altKey || event.isComposing || target.closest("#send, select")) return;
    const isTyping = target.matches("textarea, input:not([type=checkbox])");
    const isCommand = event.ctrlKey || event.metaKey;
    if (isTyping && key === "Escape") return target.blur();
    if (key === "Enter" && target.matches(event.shiftKey ? "textarea, button, summary" : "button, summary")) return;
    if (key !== "Enter" && (isTyping || (isCommand && key !== "z"))) return;
    const actions = {
      ...Object.fromEntries(this.kinds.slice(0, 9).map(({ name }, index) => [index + 1, () => this.failAs(name)])),
      ...Object.fromEntries(this.head.labels.map((label) => [CHOICES[label].key, () => this.label(label)])),
      ...(isCommand && { z: () => this.undo() }),
      enter: () => this.goOn(target),
      u: () => this.undo(),
      s: () => this.unfold(),
      n: () => this.form.elements.reason.focus(),
      r: () => this.typed[0]?.focus(),
      m: () => this.head.canPin && this.form.elements.must_pass.click(),
    };
    const step = { j: 1, arrowright: 1, k: -1, arrowleft: -1 }[key.toLowerCase()];
    const action = step ? () => this.go(this.place + step) : actions[key.toLowerCase()];
    if (!action) return;
    event.preventDefault();
    // A key that is held down must not answer items unread.
    if (step || !event.repeat) action();
  }

  unfold() {
    const all = [...byId("item").querySelectorAll("details")];
    const open = all.some((each) => !each.open);
    for (const each of all) each.open = open;
  }

  label(label) {
    if (!this.item) return;
    this.change({ label });
    if (label === "fail") this.form.elements.failure.focus();
    else this.goOn();
  }

  failAs(failure) {
    if (!this.item) return;
    this.change({ label: "fail", failure });
    this.form.elements.failure.value = failure;
    this.goOn(this.form.elements.failure);
  }

  edit(target) {
    const { failure, reason, must_pass } = this.form.elements;
    const right_answer = Object.fromEntries(this.head.fields.map(({ name }, index) => [name, this.typed[index].value]));
    // Naming a kind of failure, or another answer, says that it failed.
    const isFailure = (target === failure || this.typed.includes(target)) && target.value.trim();
    const label = isFailure && (target === failure || !this.draft.label) ? "fail" : this.draft.label;
    this.change({ label, failure: failure.value, reason: reason.value, must_pass: must_pass.checked, right_answer });
  }

  // All that is done to an item during one visit is one step to undo.
  change(changes) {
    if (!this.isChanged) this.undone.push([this.key, this.answers.draft(this.key)]);
    this.isChanged = true;
    this.answers.set(this.key, { ...this.draft, ...changes });
    this.count();
  }

  undo() {
    if (!this.undone.length) return;
    const [key, draft] = this.undone.pop();
    this.answers.set(key, draft);
    if (!this.shown.includes(key)) Object.assign(this, { filter: "all", shown: this.head.keys });
    this.go(this.shown.indexOf(key));
  }

  // Leave a field, or the item. A failure stops once at the right answer if the case cannot do without one.
  goOn(from) {
    if (!this.item) return;
    this.head.fields.forEach(({ is_json }, index) => {
      const input = this.typed[index];
      input.setCustomValidity(is_json && input.value.trim() && !isJson(input.value) ? 'Write JSON, such as 3, true or {"team": "cards"}.' : "");
    });
    if (!this.form.reportValidity()) return;
    const lacksAnswer = this.head.of === "cases" || Object.values(this.item.right_answer).every(isEmpty);
    const isUntyped = this.typed.length > 0 && this.typed.every((input) => !input.value);
    if (from === this.form.elements.failure && this.draft.label === "fail" && lacksAnswer && isUntyped) return this.typed[0].focus();
    if (!this.answers.all(this.key).length) return document.activeElement.blur();
    const isOpen = (key) => this.filter === "all" && !this.answers.all(key).length;
    const later = this.shown.findIndex((key, place) => place > this.place && isOpen(key));
    this.go([later, this.shown.findIndex(isOpen), this.place + 1].find((place) => place >= 0));
  }

  // The list stays as it was chosen, so that an item does not vanish as it is answered.
  choose(filter) {
    const test = FILTERS[filter]?.[1] ?? (([first]) => first?.label === "fail" && KIND + first.failure.toLowerCase() === filter);
    Object.assign(this, { filter, shown: this.head.keys.filter((key) => test(this.answers.all(key))) });
    this.go(0);
  }

  go(place) {
    Object.assign(this, { place: Math.max(0, Math.min(place, this.shown.length - 1)), isChanged: false });
    document.activeElement.blur();
    scrollTo(0, 0);
    this.draw();
    const { key } = this;
    const stillHere = (action) => (error) => key === this.key && action(error);
    const failed = (error) => {
      byId("item").replaceChildren(element("p.caveat", error.message));
      setTimeout(stillHere(() => this.go(this.place)), RETRY_MS);
    };
    if (!this.item) this.items.load(key).then(stillHere(() => this.draw()), stillHere(failed));
    for (const ahead of this.shown.slice(this.place, this.place + READ_AHEAD)) {
      if (!this.items.known.has(ahead)) this.items.load(ahead).catch(() => {}); // It is asked for again when it is reached.
    }
  }

  draw() {
    const { item, draft } = this;
    const { failure, reason, must_pass } = this.form.elements;
    byId("item").replaceChildren(...(item ? drawItem(item) : []));
    byId("position").replaceChildren(`${grouped(this.place + 1)} of ${grouped(this.shown.length)} `, item ? element("code", item.id) : "");
    this.form.inert = !item;
    // What is being judged must be in sight, however long the conversation before it.
    const judged = byId("item").querySelector(".answer, .failure")?.getBoundingClientRect();
    if (judged) scrollTo(0, scrollY + judged.top + Math.min(judged.height, innerHeight / 3) + ROOM_FOR_BUTTONS - innerHeight);
    [failure.value, reason.value, must_pass.checked] = [draft.failure, draft.reason, draft.must_pass];
    this.head.fields.forEach(({ name }, index) => {
      this.typed[index].value = draft.right_answer[name] ?? "";
      this.typed[index].setCustomValidity("");
    });
    this.count();
  }

  // Draw all that follows from the answers. The form's fields are left alone, as one may be being typed in.
  count() {
    const { head, answers, key } = this;
    const [standing, total, unsent] = [answers.standing(), head.keys.length, answers.unsent.length];
    byId("progress").textContent = `${grouped(standing.length)} of ${grouped(total)} answered`;
    Object.assign(document.querySelector("progress"), { max: total, value: standing.length });
    byId("saved").textContent = visible(head.sentBack ? (unsent ? `${grouped(unsent)} not yet in a file` : "") : unsent ? "Saving" : standing.length ? `Saved to ${head.file}` : "");
    const waiting = `Not saved yet: ${grouped(unsent)}. ${answers.kept.works ? "This browser keeps them, and goes on trying." : "Keep this page open."}`;
    Object.assign(byId("trouble"), { hidden: !answers.trouble, textContent: visible(`${answers.trouble}\n${waiting}`) });
    const done = head.sentBack ? "Save your answers, and send that file back." : "End the command with Ctrl-C to see what comes next.";
    Object.assign(byId("done"), { hidden: standing.length < total, textContent: `Every item is answered. ${done}` });
    this.buttons.forEach((button, index) => (button.ariaPressed = head.labels[index] === this.draft.label));
    byId("undo").disabled = !this.undone.length;
    const others = answers.others(key);
    byId("others").replaceChildren(...(others.length ? [drawOthers(others, answers.all(key))] : []));
    this.countKinds(standing);
    this.fillFilters(standing);
  }

  // A kind keeps its place, and so its key, however its count changes.
  countKinds(standing) {
    const found = Map.groupBy(standing.filter((each) => each.label === "fail" && each.failure), (each) => each.failure.toLowerCase());
    const commonest = [...found.keys()].sort((one, other) => found.get(other).length - found.get(one).length);
    const order = [...new Set([...this.kinds.map(({ id }) => id), ...commonest])].filter((id) => found.has(id));
    this.kinds = order.map((id) => ({ id, name: found.get(id)[0].failure, seen: found.get(id).length }));
    const failed = standing.filter((each) => each.label === "fail").length;
    const row = ({ name, seen }, index) => {
      const share = seen / standing.length;
      const button = element("button.kind", index < 9 && element("kbd", String(index + 1)), element("span.name", name), element("small", `${grouped(seen)} \u00b7 ${Math.round(100 * share)}%`));
      button.style.setProperty("--share", `${100 * share}%`);
      button.addEventListener("click", () => this.failAs(name));
      return button;
    };
    const [most] = this.kinds.toSorted((one, other) => other.seen - one.seen);
    const forPlan = most && !this.head.sentBack && element("p.quiet", "For ", element("code", "goal.failure"), `, on \u201c${most.name}\u201d: `, element("code", `frequency: {reviewed: ${standing.length}, seen: ${most.seen}}`));
    const parts = [element("h4", `${grouped(failed)} of ${grouped(standing.length)} failed`), ...this.kinds.map(row), forPlan];
    byId("kinds").replaceChildren(...(failed ? parts.filter(Boolean) : []));
    if (document.activeElement !== this.form.elements.failure) byId("known").replaceChildren(...this.kinds.map(({ name }) => new Option("", name)));
  }

  fillFilters(standing) {
    const { keys } = this.head;
    const counts = {
      all: keys.length,
      open: keys.length - standing.length,
      failed: standing.filter((each) => each.label === "fail").length,
      disputed: Object.keys(this.answers.saved).filter((key) => FILTERS.disputed[1](this.answers.all(key))).length,
    };
    const options = [...Object.entries(FILTERS).map(([value, [name]]) => [value, name, counts[value]]), ...this.kinds.map(({ id, name, seen }) => [KIND + id, name, seen])];
    const offered = options.filter(([value, , count]) => count || value === this.filter);
    byId("filter").replaceChildren(...offered.map(([value, name, count]) => new Option(`${visible(name)} (${grouped(count)})`, value)));
    byId("filter").value = this.filter;
  }
}

new Review(JSON.parse(byId("head").textContent));
