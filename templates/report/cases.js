// The list of cases and its filters. The address holds the view, and only the rows in sight exist.

const ROW_HEIGHT = 52;
const SPARE_ROWS = 6;
const PREVIEW_LENGTH = 160;
const MOST_VALUES = 12;
const MOST_SLICES = 500;
const MENUS = { slice: "All slices", number: "Any number", column: "Any column", error: "Any or none" };
const SHOWN = { "": "All", pinned: "Must pass", failing: "Failing", worse: "Worse", better: "Better", changed: "Changed", error: "Errors", varies: "Varies" };
const LEGENDS = {
  "": (arm) => `Every case, the most pressing for ${arm} first.`,
  pinned: (arm) => `${arm} fails these cases, which must pass.`,
  failing: (arm) => `${arm} crashes, or fails the metric or a limit. For an amount, it does worse than usual.`,
  worse: (arm, number) => `${arm} did worse than the baseline: ${number ? `on ${number}` : "on the metric, on a share with a limit, or by a new crash or timeout"}.`,
  better: (arm, number) => `${arm} did better than the baseline: ${number ? `on ${number}` : "on the metric, on a share with a limit, or by a crash or timeout fewer"}.`,
  changed: (arm) => `${arm} did neither worse nor better, but a true-or-false column differs from the baseline's.`,
  error: (arm) => `A call, a scorer or the judge failed in ${arm}.`,
  varies: (arm) => `The metric of ${arm} differs between repeats.`,
};

const ADDRESS = "#cases?";

function readCases(source) {
  const { head, cases } = parse(source);
  const row = ([output, errors, reasons, labels, ...cells]) => ({ output, errors, reasons, labels, cells });
  const item = ([id, marks, slices, inputs, answers, fields, ...rows], place) => ({ id, place, marks, slices, inputs, answers, fields, rows: rows.map(row) });
  return { head, cases: cases.map(item) };
}

// Only what a reader can see is searched: no timings, and no names of fields.
function searchedText(item) {
  const rows = item.rows.map((row) => [row.output, row.errors?.map((error) => error[2]), row.reasons, row.labels?.map((label) => label[2])]);
  return (item.words ??= wordsIn([item.id, item.inputs, item.answers, item.fields, rows]));
}

function tally(items, valuesOf) {
  const counts = new Map();
  for (const item of items) for (const value of valuesOf(item)) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

// The cases as one arm's filters see them. Each facet gives the values under which a case is found.
class Facets {
  constructor(head, cases, arm) {
    Object.assign(this, { head, arm, name: head.arms[arm] });
    const rowsOf = (item) => item.rows.filter((_, place) => place % head.arms.length === arm);
    const hasFewValues = (index) => tally(cases, (item) => rowsOf(item).map((row) => row.cells[index])).size <= MOST_VALUES;
    const columns = [...head.columns.entries()].filter(([index, name]) => !USAGE.includes(name) && hasFewValues(index));
    const isDisputed = (row, [name, passed]) => Math.abs((row.cells[head.columns.indexOf(name)] ?? passed) - passed) === 1;
    const cells = (row) => [
      ...columns.map(([index, name]) => `${name} = ${cellText(head, name, row.cells[index])}`),
      ...(row.labels ?? []).filter((label) => isDisputed(row, label)).map(([name]) => `${name}: a person disagrees`),
    ];
    this.values = {
      slice: cases.map((item) => item.slices),
      number: cases.map((item) => head.numbers.filter((number) => number.values[arm][item.place] !== null).map((number) => number.name)),
      column: cases.map((item) => [...new Set(rowsOf(item).flatMap(cells))]),
      error: cases.map((item) => item.marks.filter(([kind, about]) => kind === "error" && about === this.name).map((mark) => mark[2])),
    };
  }

  // With a number chosen, worse and better are about that number alone.
  kinds(item, number) {
    const kinds = new Set(item.marks.filter(([, about]) => about === this.name).map(([kind]) => kind));
    if (number) {
      const [before, after] = [0, this.arm].map((arm) => number.values[arm][item.place]);
      const gain = typeof before === "number" && typeof after === "number" ? (after - before) * number.sign : 0;
      kinds.delete("worse");
      kinds.delete("better");
      if (gain) kinds.add(gain > 0 ? "better" : "worse").delete("changed");
    }
    return this.head.kinds.filter((kind) => kinds.has(kind));
  }
}

class Browser {
  constructor({ head, cases }) {
    Object.assign(this, { head, cases, traces: new Traces(), byArm: [], form: byId("controls"), list: byId("list") });
    byId("browser").hidden = false;
    byId("browser").style.setProperty("--row", `${ROW_HEIGHT}px`);
    this.form.elements.arm.parentElement.hidden = head.arms.length === 1;
    for (const [value, name] of Object.entries(SHOWN).filter(([kind]) => !kind || head.kinds.includes(kind))) {
      const input = Object.assign(element("input"), { type: "radio", name: "show", value });
      byId("filters").append(element("label", input, `${name} `, element("small")));
    }
    this.form.addEventListener("input", ({ target }) => this.change({ ...this.view, [target.name]: target.value }, target.name === "q" && "typing"));
    this.form.addEventListener("submit", (event) => event.preventDefault());
    byId("clear").addEventListener("click", () => this.change({ arm: this.view.arm }));
    byId("previous").addEventListener("click", () => this.choose(this.selected - 1, "stepping"));
    byId("next").addEventListener("click", () => this.choose(this.selected + 1, "stepping"));
    byId("copy").addEventListener("click", () => this.copyLink());
    this.list.addEventListener("scroll", () => this.draw());
    addEventListener("resize", () => this.draw());
    addEventListener("keydown", (event) => this.press(event));
    addEventListener("hashchange", () => this.follow());
    this.follow();
  }

  // Show the view that the address holds. An address that names a section keeps the view that it was left with.
  follow() {
    const isView = location.hash.startsWith(ADDRESS);
    const address = isView ? location.hash : (history.state?.address ?? (this.view ? this.address : ADDRESS));
    this.gesture = null;
    this.show(Object.fromEntries(new URLSearchParams(address.slice(ADDRESS.length))));
    history.replaceState({ address }, "", isView ? this.address : undefined);
    if (!isView) return;
    byId("cases").scrollIntoView();
    if (byId("detail").getBoundingClientRect().top > innerHeight / 2) byId("workspace").scrollIntoView();
    this.list.focus({ preventScroll: true });
  }

  get address() {
    const view = Object.entries({ ...this.view, case: this.item?.id ?? this.view.case }).filter(([, value]) => value);
    return ADDRESS + new URLSearchParams(view);
  }

  // Each action is a step for Back to undo. A run of one gesture, such as typing, is one step.
  remember(gesture) {
    if (gesture && gesture === this.gesture) history.replaceState(null, "", this.address);
    else if (this.address !== location.hash) history.pushState(null, "", this.address);
    else return;
    this.gesture = gesture;
  }

  async copyLink() {
    this.remember();
    try {
      await navigator.clipboard.writeText(location.href);
      byId("copy").textContent = "Copied";
    } catch {
      byId("copy").textContent = "Copy the address";
    }
  }

  change(view, gesture) {
    this.show({ ...view, case: "", repeat: "" });
    this.remember(gesture);
  }

  show(view) {
    const { head, cases } = this;
    const arm = head.arms.indexOf(head.arms.includes(view.arm) ? view.arm : head.subject);
    const facets = (this.facets = this.byArm[arm] ??= new Facets(head, cases, arm));
    const number = (this.number = head.numbers.find((each) => each.name === view.number));
    this.view = view = { ...view, show: head.kinds.includes(view.show) ? view.show : "" };
    const kinds = (this.kinds = cases.map((item) => facets.kinds(item, number)));
    const values = { ...facets.values, show: kinds };
    const found = this.search((view.q ?? "").trim().toLowerCase());
    // Each count is what choosing that value would list, given the search and the other filters.
    const passing = (ignored) => {
      const active = Object.keys(values).filter((name) => name !== ignored && view[name]);
      return found.filter((item) => active.every((name) => values[name][item.place].includes(view[name])));
    };
    const counts = (name) => tally(passing(name), (item) => values[name][item.place]);
    this.fill("arm", head.arms.map((name) => [name, name]), facets.name);
    for (const name of Object.keys(MENUS)) this.fillMenu(name, counts(name));
    this.fillKinds(counts("show").set("", passing("show").length));
    this.shown = this.ordered(passing());
    const legend = LEGENDS[view.show](facets.name, number?.name);
    byId("legend").textContent = visible(number ? `${legend} Only cases that count towards ${number.name}, the worst first.` : legend);
    byId("count").textContent = `${grouped(this.shown.length)} of ${grouped(cases.length)} cases`;
    byId("clear").disabled = !view.q && !Object.keys(values).some((name) => view[name]);
    byId("rows").style.height = `${this.shown.length * ROW_HEIGHT}px`;
    if (byId("search").value !== (view.q ?? "")) byId("search").value = view.q ?? "";
    this.hidden = found.length - this.shown.length;
    this.select(view.case ? cases.find((each) => each.id === view.case) : (this.named ?? this.shown[0]));
  }

  // A slice's name finds that slice. Otherwise a case must hold every word, or "quoted phrase".
  // The case whose id it is comes first.
  search(query) {
    this.named = query ? this.cases.find((item) => item.id.toLowerCase() === query.replace(/^"(.*)"$/, "$1")) : undefined;
    const inSlice = query.includes(":") ? this.cases.filter((item) => item.slices.some((name) => name.toLowerCase() === query)) : [];
    this.terms = inSlice.length ? [] : [...query.matchAll(/"([^"]+)"|\S+/g)].map(([word, phrase]) => phrase ?? word);
    if (!this.terms.length) return inSlice.length ? inSlice : this.cases;
    return this.cases.filter((item) => this.terms.every((term) => (item.lower ??= searchedText(item).toLowerCase()).includes(term)));
  }

  ordered(items) {
    const { head, number, facets } = this;
    const rank = (item) => (this.kinds[item.place].length ? head.kinds.indexOf(this.kinds[item.place][0]) : head.kinds.length);
    const merit = (item) => {
      const value = number?.values[facets.arm][item.place];
      return typeof value === "number" ? value * (number.sign || -1) : -Number.MAX_VALUE;
    };
    return items.sort((one, other) => (other === this.named) - (one === this.named) || merit(one) - merit(other) || rank(one) - rank(other) || one.place - other.place);
  }

  fill(name, options, chosen) {
    const menu = this.form.elements[name];
    menu.replaceChildren(...options.map(([value, text]) => new Option(visible(text).slice(0, PREVIEW_LENGTH), value)));
    menu.value = chosen;
    menu.disabled = options.length < 2;
  }

  fillMenu(name, counts) {
    const chosen = this.view[name] ?? "";
    const values = [...counts.keys()].sort((one, other) => counts.get(other) - counts.get(one)).slice(0, MOST_SLICES);
    const listed = [...new Set([...values, chosen])].filter(Boolean).sort();
    this.fill(name, [["", MENUS[name]], ...listed.map((value) => [value, `${value} (${grouped(counts.get(value) ?? 0)})`])], chosen);
    this.form.elements[name].classList.toggle("active", chosen !== "");
  }

  fillKinds(counts) {
    for (const input of this.form.elements.show) {
      const count = counts.get(input.value) ?? 0;
      input.checked = input.value === this.view.show;
      input.disabled = !count && !input.checked && input.value !== "";
      input.parentElement.title = visible(LEGENDS[input.value](this.facets.name, this.number?.name));
      input.parentElement.lastChild.textContent = grouped(count);
    }
  }

  press(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("select, #search")) return;
    const page = Math.floor(this.list.clientHeight / ROW_HEIGHT);
    const inList = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    const step = { j: 1, k: -1, ...(event.target === this.list && inList) }[event.key];
    if (!step && event.key !== "/") return;
    event.preventDefault();
    if (step) this.choose(this.selected + step, "stepping");
    else byId("search").focus();
  }

  // The reader picked a case, so bring it into sight.
  choose(index, gesture) {
    this.view = { ...this.view, case: "", repeat: "" };
    this.select(this.shown[Math.max(0, Math.min(index, this.shown.length - 1))]);
    this.remember(gesture);
    const { top } = byId("workspace").getBoundingClientRect();
    if (top < 0 || byId("detail").getBoundingClientRect().top > innerHeight / 3) byId("workspace").scrollIntoView();
  }

  select(item) {
    this.item = item;
    this.selected = this.shown.indexOf(item);
    const top = Math.max(this.selected, 0) * ROW_HEIGHT;
    this.list.scrollTop = Math.min(top, Math.max(this.list.scrollTop, top + ROW_HEIGHT - this.list.clientHeight));
    this.list.setAttribute("aria-activedescendant", `case-${this.selected}`);
    byId("detail").replaceChildren(...[this.whyUnlisted(item), item && this.detail(item)].filter(Boolean));
    byId("copy").textContent = "Copy link";
    document.querySelector("nav a[href^='#cases']").setAttribute("href", this.address);
    this.draw();
  }

  whyUnlisted(item) {
    const { view } = this;
    if (this.selected >= 0) return null;
    if (!item && view.case) return element("p.quiet", `This page has no case ${view.case}.`);
    const filters = [view.show && SHOWN[view.show], ...Object.keys(MENUS).map((name) => view[name])].filter(Boolean);
    if (!filters.length || !this.hidden) return item ? null : element("p.quiet", "No case matches.");
    const named = `the filter${filters.length > 1 ? "s" : ""} ${filters.map((name) => `\u201c${name}\u201d`).join(" and ")}`;
    const button = element("button", `Show ${grouped(this.hidden + this.shown.length)} without filters`);
    button.addEventListener("click", () => this.change({ arm: view.arm, q: view.q }));
    return element("p.caveat", item ? `${item.id} is outside ${named}. ` : `No case matches with ${named}. `, button);
  }

  detail(item) {
    const { head, facets } = this;
    const arms = [...new Set([0, facets.arm || head.arms.indexOf(head.subject), ...head.arms.keys()])];
    // If nothing happened to the chosen arm here, the case is worth reading for another.
    const marked = arms.slice(1).find((arm) => item.marks.some(([, about]) => about === head.arms[arm]));
    const telling = this.view.column ? facets.arm : (marked ?? facets.arm);
    const asked = Number(this.view.repeat) - 1;
    const repeat = Number.isInteger(asked) && asked >= 0 && asked < head.repeats ? asked : this.tellingRepeat(item, telling);
    return new CaseView(head, this.traces, item, { arms, repeat, telling: arms.indexOf(telling), isSearched: this.terms.length > 0 }).draw((chosen) => {
      this.view.repeat = String(chosen + 1);
      this.select(item);
      this.remember();
      byId("detail").querySelector("[aria-pressed=true]").focus();
    });
  }

  // The repeat that shows why the case is listed: a match of the search, an error, or a difference.
  tellingRepeat(item, arm) {
    const { arms, columns, repeats } = this.head;
    const graded = (row) => row.cells.filter((_, index) => !USAGE.includes(columns[index]));
    const interest = (_, repeat) => {
      const rows = item.rows.slice(repeat * arms.length, (repeat + 1) * arms.length);
      const [before, after] = [rows[0], rows[arm]];
      const text = this.terms.length ? searchedText({ rows }).toLowerCase() : "";
      const isFiltered = columns.some((name, index) => this.view.column === `${name} = ${cellText(this.head, name, after.cells[index])}`);
      const signs = [this.terms.some((term) => text.includes(term)), isFiltered, after.errors, !same(graded(before), graded(after)), !same(before.output, after.output)];
      return signs.reduce((sum, sign) => 2 * sum + Boolean(sign), 0);
    };
    const scores = Array.from({ length: repeats }, interest);
    return scores.indexOf(Math.max(...scores));
  }

  draw() {
    const first = Math.max(Math.floor(this.list.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const count = Math.ceil(this.list.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    byId("rows").replaceChildren(...this.shown.slice(first, first + count).map((item, n) => this.row(item, first + n)));
    highlight(byId("workspace"), this.terms);
  }

  row(item, index) {
    const value = this.number?.values[this.facets.arm][item.place] ?? "counted";
    const marks = this.kinds[item.place].slice(0, 2).map((kind) => element(`span.chip.${TONES[kind]}`, markText(kind)));
    const title = element("span.title", element("span.id.searched", item.id), marks, value !== "counted" && element("span.chip", amount(value, this.number.style)));
    const row = element("div.row", title, element("span.preview.searched", this.excerpt(item)));
    Object.assign(row, { id: `case-${index}`, role: "option", ariaSelected: index === this.selected });
    Object.assign(row, { ariaPosInSet: index + 1, ariaSetSize: this.shown.length });
    row.style.top = `${index * ROW_HEIGHT}px`;
    row.addEventListener("click", () => this.choose(index));
    return row;
  }

  // The input, or during a search the text around its first word.
  excerpt(item) {
    const at = this.terms.length ? item.lower.indexOf(this.terms[0], item.id.length) : -1;
    const start = at < 0 ? 0 : Math.max(item.words.lastIndexOf("\n", at) + 1, at - 20);
    const text = at < 0 ? preview(item.inputs) : item.words.slice(start, start + PREVIEW_LENGTH).split("\n")[0];
    return text.slice(0, PREVIEW_LENGTH);
  }
}

// A sealed run has no listing.
if (byId("listing")) new Browser(readCases(byId("listing").textContent));
