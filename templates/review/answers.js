// Where items come from and answers go. An answer is kept in the browser until the server has it.

const BLANK = { label: null, reason: "", failure: "", right_answer: {}, must_pass: false };
const RETRY_MS = 1000;
const UNREACHABLE = "The server does not answer. Start the same `scaffold review` again.";

const tidied = (name) => name.trim().replace(/\s+/g, " ");

function isJson(text) {
  try {
    return JSON.parse(text), true;
  } catch {
    return false;
  }
}

// As `is_disputed` in `answers.py`.
function isDisputed(answers) {
  const differ = (values) => new Set(values.filter(Boolean)).size > 1;
  const fields = answers.flatMap((each) => Object.keys(each.right_answer));
  return differ(answers.map((each) => each.label)) || fields.some((name) => differ(answers.map((each) => each.right_answer[name])));
}

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (!response.ok) throw new Error(await response.text());
  return parse(await response.text());
}

// Reads the items a batch at a time, from the server or from the page itself.
class Items {
  constructor(head) {
    Object.assign(this, { head, known: new Map(), loading: new Map(), places: new Map(head.keys.map((key, place) => [key, place])) });
  }

  async load(key) {
    const batch = Math.floor(this.places.get(key) / this.head.batch);
    if (!this.loading.has(batch)) this.loading.set(batch, this.head.sentBack ? this.unpack(batch) : ask(`items/${batch}`));
    try {
      for (const entry of Object.entries(await this.loading.get(batch))) this.known.set(...entry);
    } catch (error) {
      this.loading.delete(batch);
      throw error;
    }
    if (!this.known.has(key)) throw new Error("The items have changed. Reload the page.");
  }

  async unpack(batch) {
    const line = (this.lines ??= byId("items").textContent.split("\n"))[batch];
    const packed = new Blob([Uint8Array.from(atob(line), (character) => character.charCodeAt(0))]);
    return parse(await new Response(packed.stream().pipeThrough(new DecompressionStream("deflate"))).text());
  }
}

// The browser's storage, which a private window or a full disk may refuse.
class Kept {
  constructor(prefix) {
    Object.assign(this, { prefix, works: true });
  }

  entries() {
    const own = () => Object.entries(localStorage).filter(([name]) => name.startsWith(this.prefix));
    return this.attempt(() => own().map(([name, value]) => [name.slice(this.prefix.length), JSON.parse(value)])) ?? [];
  }

  set(name, value) {
    this.attempt(() => (value ? localStorage.setItem(this.prefix + name, JSON.stringify(value)) : localStorage.removeItem(this.prefix + name)));
  }

  attempt(action) {
    try {
      return action();
    } catch {
      this.works = false;
    }
  }
}

class Answers {
  // `changed` is called when answers were saved, or could not be.
  constructor(head, changed) {
    Object.assign(this, { head, changed, saved: head.answers ?? {}, kept: new Kept(`review ${head.id} `), trouble: "" });
    const keys = new Set(head.keys);
    const entries = this.kept.entries();
    this.reviewer = head.reviewer ?? entries.find(([name]) => name === "reviewer")?.[1] ?? "";
    // By key, `{ draft, isUnsent }`. A draft is no answer until it has a label.
    this.local = new Map(entries.filter(([key]) => keys.has(key)));
  }

  isOwn(answer) {
    return ["", this.reviewer.toLowerCase()].includes(answer.reviewer.toLowerCase());
  }

  draft(key) {
    return this.local.get(key)?.draft ?? this.saved[key]?.find((each) => this.isOwn(each));
  }

  others(key) {
    return this.saved[key]?.filter((each) => !this.isOwn(each)) ?? [];
  }

  // Everyone's answers. The first is the one that counts.
  all(key) {
    if (!this.local.has(key)) return this.saved[key] ?? [];
    return [this.asAnswer(this.draft(key)), ...this.others(key)].filter(Boolean);
  }

  // The answers that count.
  standing() {
    const keys = new Set([...Object.keys(this.saved), ...this.local.keys()]);
    return [...keys].map((key) => this.all(key)[0]).filter(Boolean);
  }

  asAnswer(draft) {
    if (!draft?.label) return null;
    const isValid = ({ name, is_json }) => draft.right_answer[name]?.trim() && (!is_json || isJson(draft.right_answer[name]));
    const typed = this.head.fields.filter(isValid).map(({ name }) => [name, draft.right_answer[name].trim().toWellFormed()]);
    const failure = draft.label === "fail" ? tidied(draft.failure).toWellFormed() : "";
    return { label: draft.label, reason: draft.reason.trim().toWellFormed(), failure, right_answer: Object.fromEntries(typed), must_pass: draft.must_pass };
  }

  get unsent() {
    return [...this.local].filter(([, entry]) => entry.isUnsent);
  }

  set(key, draft) {
    this.keep(key, { draft: draft ?? BLANK, isUnsent: true });
    this.send();
  }

  keep(key, entry) {
    if (entry) this.local.set(key, entry);
    else this.local.delete(key);
    this.kept.set(key, entry);
  }

  asSent(entries) {
    return Object.fromEntries(entries.map(([key, { draft }]) => [key, this.asAnswer(draft)]));
  }

  // One request at a time, so that a later answer is never overtaken by an earlier one.
  async send() {
    const entries = this.unsent;
    if (this.head.sentBack || this.isSending || !entries.length) return;
    this.isSending = true;
    try {
      this.saved = await ask("answers", { method: "POST", body: JSON.stringify(this.asSent(entries)) });
      for (const [key, entry] of entries.filter(([key, entry]) => this.local.get(key) === entry)) {
        this.keep(key, entry.draft.label || same(entry.draft, BLANK) ? null : { draft: entry.draft });
      }
      this.trouble = "";
    } catch (error) {
      this.trouble = error.message;
    }
    this.changed();
    if (this.trouble) await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    this.isSending = false;
    this.send();
  }

  // With no server, the answers go back as a file.
  download(reviewer) {
    this.kept.set("reviewer", (this.reviewer = tidied(reviewer)));
    const sent = { ...this.head.sentBack, reviewer: this.reviewer, answers: this.asSent([...this.local]) };
    const href = URL.createObjectURL(new Blob([JSON.stringify(sent, null, 1)], { type: "application/json" }));
    Object.assign(element("a"), { href, download: `answers-${this.reviewer.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-")}.json` }).click();
    for (const [key, { draft }] of this.unsent) this.keep(key, { draft });
    this.changed();
  }
}
