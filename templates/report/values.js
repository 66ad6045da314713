// Drawing users' data: texts, records and conversations, with differences marked.
// The data only ever becomes text nodes.

// What would hide or reorder its neighbours, as in `markup.py`.
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]/gu;
// Words, and for texts too long to match word by word, sentences and then lines.
const TOKENS = [/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|(?:(?!\p{sc=Han})[\p{L}\p{N}\p{M}])+|\s+|[^]/gu, /[^.\n]+|[^]/gu, /[^\n]+|\n/g];
const MOST_COMPARISONS = 4_000_000;
const LONG_TEXT = 700;
const CONTEXT = 120;
// A case holds an image or a PDF as its name and a digest.
const FILE_DIGEST = /(?<=\.\w{2,5})#[0-9a-f]{32}$/;

const byId = (id) => document.getElementById(id);
const isRecord = (value) => value !== null && typeof value === "object" && Object.getPrototypeOf(value) === Object.prototype;
const asText = (value) => (typeof value === "string" ? value.replace(FILE_DIGEST, "") : JSON.stringify(value));
const same = (one, other) => JSON.stringify(one) === JSON.stringify(other);
const spelt = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
const visible = (text) => text.replaceAll("\r\n", "\n").replace(HIDDEN, spelt);
const grouped = (number, options) => number.toLocaleString("en", options);

function element(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const node = document.createElement(name);
  node.className = classes.join(" ");
  for (const child of children.flat(3)) {
    if (child) node.append(typeof child === "string" ? visible(child) : child);
  }
  return node;
}

// A `details` element whose body is drawn when it is first opened, as a trace may have hundreds of steps.
function unfolding(selector, summary, isOpen, body) {
  const node = element(selector, summary, isOpen && body());
  node.open = isOpen;
  if (!isOpen) node.addEventListener("toggle", () => node.append(body()), { once: true });
  return node;
}

// A long integer, such as an order number, would be rounded by a plain parse.
function parse(source) {
  const exact = (_, value, context) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value;
  return JSON.parse(source, JSON.rawJSON && /[[,: ]-?\d{16}/.test(source) ? exact : undefined);
}

// `style` is a unit, or true for a share.
function amount(value, style) {
  if (typeof value !== "number") return asText(value);
  const digits = (number) => grouped(number, Math.abs(number) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
  if (style === true) return `${digits(100 * value)}%`;
  if (style === "dollars" || style === "cost") return `$${digits(value)}`;
  if (style === "seconds") return value >= 1 ? `${digits(value)} s` : value >= 0.001 ? `${Math.round(1000 * value)} ms` : "<1 ms";
  if (style === "tokens") return `${digits(value)} tokens`;
  return Number.isInteger(value) ? String(value) : digits(value);
}

// For each of `tokens`, whether it is outside their longest common subsequence with `others`.
function changedTokens(tokens, others) {
  let [start, end, otherEnd] = [0, tokens.length, others.length];
  while (start < end && tokens[start] === others[start]) start++;
  while (end > start && otherEnd > start && tokens[end - 1] === others[otherEnd - 1]) end--, otherEnd--;
  const [rows, width] = [end - start, otherEnd - start + 1];
  if (rows * width > MOST_COMPARISONS) return null;
  const lengths = new Uint16Array((rows + 1) * width);
  const at = (i, j) => lengths[i * width + j];
  const equal = (i, j) => tokens[start + i] === others[start + j];
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = width - 2; j >= 0; j--) {
      lengths[i * width + j] = equal(i, j) ? at(i + 1, j + 1) + 1 : Math.max(at(i + 1, j), at(i, j + 1));
    }
  }
  const changed = tokens.map((_, index) => index >= start && index < end);
  for (let i = 0, j = 0; i < rows && j < width - 1; ) {
    if (equal(i, j)) (changed[start + i++] = false), j++;
    else if (at(i + 1, j) >= at(i, j + 1)) i++;
    else j++;
  }
  return changed;
}

// A text as runs of `[part, whether the other text lacks it]`.
function runsOf(text, other) {
  if (other === undefined || text === other) return [[text, false]];
  for (const pattern of TOKENS) {
    const tokens = text.match(pattern) ?? [];
    const changed = changedTokens(tokens, other.match(pattern) ?? []);
    if (!changed) continue;
    const runs = [];
    tokens.forEach((token, index) => {
      const differs = changed[index] || (token === " " && changed[index - 1] && changed[index + 1]) || false;
      if (runs.at(-1)?.[1] === differs) runs.at(-1)[0] += token;
      else runs.push([token, differs]);
    });
    return runs;
  }
  return [[text, true]];
}

// A long stretch without a difference, with its middle behind a button.
function folded(text) {
  if (text.length < LONG_TEXT) return text;
  const whole = (index) => index + (/[\udc00-\udfff]/.test(text[index]) ? 1 : 0);
  const atWord = (index) => whole(index + Math.max(text.slice(index, index + 30).indexOf(" "), 0));
  const [start, end] = [atWord(CONTEXT), atWord(text.length - CONTEXT)];
  const button = element("button.fold", `${grouped(end - start)} more characters`);
  button.addEventListener("click", () => button.replaceWith(visible(text.slice(start, end))));
  return [text.slice(0, start), button, text.slice(end)];
}

const roleOf = (turn) => turn.role ?? turn.speaker ?? turn.from;
const saidIn = (turn) => turn.content ?? turn.text ?? turn.message ?? turn.value;
const isTurn = (turn) => isRecord(turn) && typeof roleOf(turn) === "string" && (saidIn(turn) !== undefined || "tool_calls" in turn);
const isConversation = (value) => Array.isArray(value) && value.length > 0 && value.every(isTurn);
const isEmpty = (value) => value === null || value === undefined || value === "" || value.length === 0;

// Draws values. `other` is what to mark differences from: undefined for nothing, and "" if all is new.
class Painter {
  constructor({ fold = false } = {}) {
    this.fold = fold;
  }

  value(value, other) {
    if (isConversation(value)) return this.conversation(value, other);
    if (isRecord(value) && Object.keys(value).length) return this.record(value, other);
    if (Array.isArray(value) && value.some((each) => isRecord(each) || each?.length > 40)) {
      return element("ol", value.map((each, index) => element("li", this.value(each, partOf(other, index)))));
    }
    const runs = runsOf(asText(value), other === undefined ? other : asText(other));
    return runs.map(([text, differs]) => (differs ? element("mark", text) : this.fold ? folded(text) : text));
  }

  record(record, other) {
    const pair = ([name, value]) => {
      const wide = isConversation(value) ? ".wide" : "";
      return [element(`dt${wide}`, name), element(`dd${wide}`, this.value(value, partOf(other, name)))];
    };
    return element("dl", Object.entries(record).map(pair));
  }

  conversation(turns, others) {
    return element("div.conversation", turns.map((turn, index) => this.turn(turn, partOf(others, index))));
  }

  turn(turn, other, title = turn.tool ? `result of ${asText(turn.tool)}` : roleOf(turn)) {
    const [own, theirs] = [turn, other].map((each) => (isRecord(each) ? turnParts(each) : each));
    const side = /^(user|human|customer)$/i.test(roleOf(turn)) ? "asks" : /^(system|developer|tool)$/.test(roleOf(turn)) ? "aside" : "replies";
    const call = (each, index) => {
      const paired = partOf(partOf(theirs, "calls"), index);
      const name = element("code", this.value(each.name ?? "", partOf(paired, "name")));
      return element("div.call", element("small", "calls "), name, this.value(each.arguments ?? "", partOf(paired, "arguments")));
    };
    return element(
      `div.turn.${side}`,
      element("small.role", title),
      !isEmpty(own.said) && element("div", this.value(own.said, partOf(theirs, "said"))),
      own.calls.map(call),
      Object.keys(own.rest).length > 0 && this.record(own.rest, partOf(theirs, "rest")),
    );
  }
}

function partOf(other, key) {
  if (other === undefined) return undefined;
  return other !== null && typeof other === "object" && Object.hasOwn(other, key) ? other[key] : "";
}

// What a turn says, the tools that it calls, and its other fields. Ids differ on every call, so they are left out.
function turnParts(turn) {
  const [role, said] = [roleOf(turn), saidIn(turn)];
  const isText = Array.isArray(said) && said.every((part) => typeof part?.text === "string");
  const calls = Array.isArray(turn.tool_calls) ? turn.tool_calls.map((call) => call?.function ?? call ?? {}) : [];
  const isShown = ([name, value]) => value !== role && value !== said && !isEmpty(value) && !/^tool(_calls|_call_id)?$/.test(name);
  return {
    said: isText ? said.map((part) => part.text).join("\n") : (said ?? ""),
    calls: calls.map((call) => ({ name: call.name, arguments: call.arguments })),
    rest: Object.fromEntries(Object.entries(turn).filter(isShown)),
  };
}

// Every text and number in a value, without the names of its fields, which all cases share.
function wordsIn(value) {
  if (Array.isArray(value)) return value.map(wordsIn).join("\n");
  if (isRecord(value)) return wordsIn(Object.values(value));
  return value === null || value === undefined ? "" : asText(value);
}

// One line for a list. Conversations often start alike, so it is their last turn.
function preview(value) {
  if (isConversation(value)) return preview(turnParts(value.at(-1)).said);
  return isRecord(value) ? Object.values(value).map(preview).join(" \u00b7 ") : asText(value);
}

// Paint the search's words wherever they stand under `root`, also across marked differences.
function highlight(root, terms) {
  if (!CSS.highlights) return;
  const [nodes, ranges] = [[], []];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  let text = "";
  while (terms.length && walker.nextNode()) {
    const node = walker.currentNode;
    if (!node.parentElement.closest(".searched") || node.parentElement.closest("dt")) continue;
    nodes.push([text.length, node]);
    text += node.data;
  }
  const place = (offset, isEnd) => {
    const [start, node] = nodes.findLast(([first]) => (isEnd ? first < offset : first <= offset));
    return [node, offset - start];
  };
  for (const term of terms) {
    const pattern = new RegExp(term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
    for (const match of text.matchAll(pattern)) {
      const range = new Range();
      range.setStart(...place(match.index, false));
      range.setEnd(...place(match.index + match[0].length, true));
      ranges.push(range);
    }
  }
  CSS.highlights.set("found", new Highlight(...ranges));
}
