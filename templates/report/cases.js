// The list of cases. Only the rows in view exist, and the data only ever becomes text nodes.

const ROW_HEIGHT = 36;
const SPARE_ROWS = 6;
const PREVIEW_LENGTH = 200;
const FILTERS = { all: "All", flip: "Flips", worse: "Worse", better: "Better", error: "Errors", varies: "Varies" };
const TONES = { worse: "bad", better: "good", error: "unsure", changed: "plain", varies: "plain" };
// What would hide or reorder its neighbours, as in `markup.py`.
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;

const byId = (id) => document.getElementById(id);
const isRecord = (value) => value !== null && typeof value === "object" && Object.getPrototypeOf(value) === Object.prototype;
const asText = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));
const spelt = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const visible = (text) => text.replaceAll("\r\n", "\n").replace(HIDDEN, spelt);

function element(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const node = document.createElement(name);
  node.className = classes.join(" ");
  for (const child of children.flat(2)) {
    if (child) node.append(typeof child === "string" ? visible(child) : child);
  }
  return node;
}

// A long integer, such as an order number, would be rounded by a plain parse.
function parse(source) {
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;
  return JSON.parse(source, JSON.rawJSON && /[[,: ]-?\d{16}/.test(source) ? exact : undefined);
}

function readCases(source) {
  const { head, cases } = parse(source);
  const read = cases.map(([id, marks, inputs, fields, ...rows]) => {
    const kinds = new Set(["all", ...marks.map(([kind]) => kind)]);
    if (["worse", "better", "changed"].some((kind) => kinds.has(kind))) kinds.add("flip");
    const rank = [...head.kinds, "all"].findIndex((kind) => kinds.has(kind));
    return { id, marks, kinds, rank, inputs, fields, rows };
  });
  return { ...head, cases: read.sort((a, b) => a.rank - b.rank) };
}

// Names and values as they are shown, so that a search for a quotation mark finds one.
function words(value) {
  if (Array.isArray(value)) return value.map(words).join("\n");
  if (isRecord(value)) return Object.entries(value).map(([name, each]) => `${name}: ${words(each)}`).join("\n");
  return value === null ? "" : asText(value);
}

function matches(item, terms) {
  item.words ??= words([item.id, item.inputs, item.fields, item.rows]).toLowerCase();
  return terms.every((term) => item.words.includes(term));
}

function preview(value) {
  const parts = isRecord(value) && Object.entries(value).map(([name, each]) => `${name}: ${asText(each)}`);
  return (parts?.length ? parts.join(", ") : asText(value)).slice(0, PREVIEW_LENGTH);
}

function pairs(entries) {
  const pair = ([name, value]) => [element("dt", name), element("dd", asText(value, 2))];
  return element("dl", entries.map(pair));
}

function cell(name, value) {
  if (value === null) return element("span.chip.unsure", `${name} unknown`);
  if (typeof value === "boolean") return element(`span.chip.${value}`, `${value ? "\u2713" : "\u2717"} ${name}`);
  const rounded = typeof value === "number" && !Number.isInteger(value) ? Number(value.toPrecision(4)) : value;
  return element("span.chip", `${name} ${asText(rounded)}`);
}

function failure([kind, column, message, detail]) {
  const title = element("b", `${kind} error${column ? ` in ${column}` : ""}`);
  const more = detail && element("details", element("summary", "Details"), element("pre", detail));
  return element("div.failure", title, " ", message, more);
}

// The error that left a row with no output, if any.
const fatal = (errors) => errors?.find(([, column]) => !column);

function answer(title, [output, errors, reasons, ...cells], columns) {
  const entries = isRecord(output) ? Object.entries(output) : [];
  const body = entries.length ? pairs(entries) : asText(output, 2) || element("span.quiet", "(empty)");
  const said = Object.entries(reasons ?? {}).filter(([, reason]) => reason);
  return element(
    "div.answer",
    element("h4", title),
    !(output === null && fatal(errors)) && element("div.output", body),
    (errors ?? []).map(failure),
    element("div.chips", cells.map((value, index) => cell(columns[index], value))),
    said.map(([column, reason]) => element("p.reason", element("b", `Judge of ${column}`), " ", reason)),
  );
}

class Browser {
  constructor({ arms, columns, cases }) {
    Object.assign(this, { arms, columns, cases, list: byId("list"), search: byId("search") });
    byId("browser").hidden = false;
    byId("browser").style.setProperty("--arms", arms.length);
    byId("browser").style.setProperty("--row", `${ROW_HEIGHT}px`);
    const repeat = cases[0].rows.length > arms.length ? ", repeat 1" : "";
    byId("heading").append(...["", "input", ...arms.map((arm) => arm + repeat)].map((name) => element("span", name)));
    byId("filters").append(...Object.keys(FILTERS).map((kind) => this.choice(kind)));
    byId("filters").addEventListener("change", () => this.filter());
    this.search.addEventListener("input", () => this.filter());
    this.list.addEventListener("scroll", () => this.draw());
    this.list.addEventListener("keydown", (event) => this.move(event));
    addEventListener("resize", () => this.draw());
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target === this.search) return;
      event.preventDefault();
      this.search.focus();
    });
    this.filter();
  }

  choice(kind) {
    const count = this.cases.filter((item) => item.kinds.has(kind)).length;
    const input = element("input");
    Object.assign(input, { type: "radio", name: "kind", value: kind, checked: kind === "all", disabled: !count });
    return element("label", input, `${FILTERS[kind]} `, element("small", count.toLocaleString("en")));
  }

  filter() {
    const kind = byId("filters").querySelector(":checked").value;
    const terms = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    this.shown = this.cases.filter((item) => item.kinds.has(kind) && (!terms.length || matches(item, terms)));
    byId("count").textContent = `${this.shown.length.toLocaleString("en")} of ${this.cases.length.toLocaleString("en")}`;
    byId("rows").style.height = `${this.shown.length * ROW_HEIGHT}px`;
    this.select(0);
  }

  move(event) {
    const page = Math.floor(this.list.clientHeight / ROW_HEIGHT);
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity };
    if (!(event.key in steps)) return;
    event.preventDefault();
    this.select(Math.max(0, Math.min(this.selected + steps[event.key], this.shown.length - 1)));
  }

  select(index) {
    const top = index * ROW_HEIGHT;
    this.selected = index;
    this.list.scrollTop = Math.min(top, Math.max(this.list.scrollTop, top + ROW_HEIGHT - this.list.clientHeight));
    this.list.setAttribute("aria-activedescendant", `case-${index}`);
    this.draw();
    const item = this.shown[index];
    byId("detail").replaceChildren(item ? this.detail(item) : element("p.quiet", "No case matches."));
  }

  draw() {
    const first = Math.max(Math.floor(this.list.scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const count = Math.ceil(this.list.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS;
    byId("rows").replaceChildren(...this.shown.slice(first, first + count).map((item, n) => this.row(item, first + n)));
  }

  row(item, index) {
    const outputs = item.rows.slice(0, this.arms.length).map(([output, errors]) => {
      const error = output === null && fatal(errors);
      return error ? element("span.unsure", preview(error[2])) : element("span", preview(output));
    });
    const kinds = Object.keys(TONES).filter((kind) => item.kinds.has(kind)).slice(0, 2);
    const marks = element("span", kinds.map((kind) => element(`span.chip.${TONES[kind]}`, kind)));
    const input = Object.values(item.inputs).map(preview).join(" \u00b7 ");
    const row = element("div.row", marks, element("span", input), outputs);
    Object.assign(row, { id: `case-${index}`, role: "option", ariaSelected: index === this.selected });
    Object.assign(row, { ariaPosInSet: index + 1, ariaSetSize: this.shown.length });
    row.style.top = `${index * ROW_HEIGHT}px`;
    row.addEventListener("click", () => this.select(index));
    return row;
  }

  detail({ id, marks, inputs, fields, rows }) {
    const { arms, columns } = this;
    const given = new Set(Object.values(inputs).map((value) => asText(value)));
    const others = Object.entries(fields).filter(([, value]) => !given.has(asText(value)) || asText(value).length < 40);
    const title = (index) =>
      arms[index % arms.length] + (rows.length > arms.length ? `, repeat ${Math.floor(index / arms.length) + 1}` : "");
    return element(
      "div",
      element("h3", element("code", id), marks.map(([kind, arm]) => element(`span.chip.${TONES[kind]}`, `${arm}: ${kind}`))),
      element("div.case", element("div", element("h4", "input"), pairs(Object.entries(inputs))),
        others.length && element("div", element("h4", "other fields"), pairs(others))),
      element("div.answers", rows.map((row, index) => answer(title(index), row, columns))),
    );
  }
}

// A sealed run has no listing.
if (byId("listing")) new Browser(readCases(byId("listing").textContent));
