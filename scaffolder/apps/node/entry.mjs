// Turns the entry point, with its adapter and set-up, into one function of a case's inputs.

import { randomUUID } from "node:crypto";

import { driven, takesUser } from "./conversation.mjs";
import { described, Fault } from "./errors.mjs";

const METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"];
const ORIGIN = "http://localhost:3000";
const USE_AN_ADAPTER =
  "write `export const call = (entry, inputs) => ...` in call.mjs beside the plan, and set " +
  "`adapter: call.mjs:call`";

export async function loadApp(settings, { importFile, during }, setupContext) {
  async function exported(key, { file, name }) {
    const module = await importFile(file);
    const path = name.split(".");
    // The exports of a CommonJS file are all under `default`. So is its own default, if compiled.
    const roots = module.default?.__esModule ? [module.default] : [module, module.default];
    for (const root of roots) {
      const owner = path.slice(0, -1).reduce((value, step) => value?.[step], root);
      const value = owner?.[path.at(-1)];
      if (value === undefined) continue;
      const isMethod = typeof value === "function" && owner !== module && !isClass(value);
      return isMethod ? methodOf(owner, value) : value;
    }
    const names = Object.keys(module.default?.__esModule ? module.default : module);
    throw new Fault(
      `${file} does not export \`${name}\`. It exports: ${names.join(", ") || "nothing"}`,
      `export it in every arm's code, or correct \`prompts.${key}\``,
    );
  }

  async function helper(key) {
    const found = await exported(key, settings[key]);
    if (typeof found === "function") return found;
    throw new Fault(`\`${settings[key].name}\` is not a function`, `correct \`prompts.${key}\``);
  }

  let entry = await exported("entry_point", settings.entry);
  const isRoute = typeof entry === "function" && METHODS.includes(settings.entry.name);
  if (isRoute) entry = asRoute(entry, settings.entry, during);
  let app;
  let drives = false;
  if (settings.adapter) {
    const adapter = await helper("adapter");
    if (settings.setup) entry = (await setUp(await helper("setup"), entry, setupContext)) ?? entry;
    drives = settings.has_user && takesUser(adapter);
    app = drives
      ? driven(adapter, entry, typeof entry === "function" && !isClass(entry), settings.gateway)
      : (inputs, context) => adapter(entry, inputs, context);
  } else {
    app = isRoute ? (inputs) => entry(inputs) : withoutAdapter(entry, settings.entry.name);
  }
  // A server action, or a function that a route calls, may still ask for the request's headers.
  const blank = new Request(ORIGIN);
  const inRequest = (inputs, context) => during(blank, () => app(inputs, context));
  return Object.assign(inRequest, { drives });
}

const sources = new WeakMap();
const sourceOf = (entry) => sources.get(entry) ?? Function.prototype.toString.call(entry);
const isClass = (value) => /^class\b/.test(sourceOf(value));

// Like `bind`, but the function keeps its own properties.
function methodOf(owner, method) {
  const bound = new Proxy(method, { apply: (_, __, given) => method.apply(owner, given) });
  sources.set(bound, sourceOf(method));
  return bound;
}

async function setUp(setup, entry, context) {
  try {
    return await setup(entry, context);
  } catch (error) {
    const fix = "fix the function that `prompts.setup` names";
    throw new Fault(`the set-up failed\n${described(error).detail}`, fix);
  }
}

function withoutAdapter(entry, name) {
  if (typeof entry === "function" && !isClass(entry)) return (inputs) => callChecked(entry, inputs);
  if (typeof entry?.invoke !== "function") {
    const what = typeof entry === "function" ? "a class" : "not a function, and has no `invoke`";
    throw new Fault(`\`${name}\` is ${what}`, `to say how it is called, ${USE_AN_ADAPTER}`);
  }
  if (!entry.checkpointer) return (inputs) => entry.invoke(inputs);
  // A graph that keeps its state needs a thread, and no case should see another's.
  return (inputs) => entry.invoke(inputs, { configurable: { thread_id: randomUUID() } });
}

// JavaScript lets a function take the wrong argument in silence. Every case would then reach the
// model as `undefined` or as `[object Object]`.
function callChecked(entry, inputs) {
  const given = Object.keys(inputs);
  const asked = [];
  let isUsedAsText = false;
  Object.defineProperty(inputs, Symbol.toPrimitive, {
    value() {
      isUsedAsText = true;
      return "[object Object]";
    },
  });
  // Only a parameter that is taken apart gets a proxy, so that the app never holds one.
  const takesApart = /^[^(=]*\(\s*\{/.test(sourceOf(entry));
  const noting = new Proxy(inputs, { get: (_, key) => (asked.push(key), inputs[key]) });
  const result = entry(takesApart ? noting : inputs);

  function check(value) {
    if (isUsedAsText) {
      const message = `the entry point used its argument as text, but gets {${given.join(", ")}}`;
      throw new Fault(message, `to pass one input by itself, ${USE_AN_ADAPTER}`);
    }
    if (asked.length && given.length && !given.some((key) => asked.includes(key))) {
      throw new Fault(
        `the entry point takes {${asked.join(", ")}}, but gets {${given.join(", ")}}`,
        "say which field goes to which key: `data.inputs: {key: field}`",
      );
    }
    return value;
  }

  check();
  return result instanceof Promise ? result.then(check) : result;
}

// A route handler is given a `Request`: an adapter's own, or one that carries the inputs.
function asRoute(handler, { file, name: method }, during) {
  const segments = routeOf(file);
  return (given, context) => {
    const params = {};
    const path = segments.map((segment) => {
      const [, dots, key] = segment.match(/^\[+(\.\.\.)?(.+?)\]+$/) ?? [];
      if (!key || given?.[key] === undefined) return segment;
      const steps = dots ? [given[key]].flat().map(String) : [String(given[key])];
      params[key] = dots ? steps : steps[0];
      return steps.map(encodeURIComponent).join("/");
    });
    const url = new URL(`${ORIGIN}/${path.join("/")}`);
    const request = given instanceof Request ? given : carrying(given, method, url);
    // Next.js has passed `params` as a promise since version 15, and as an object before.
    context ??= { params: Object.assign(Promise.resolve(params), params) };
    return during(request, (own) => handler(own, context));
  };
}

// The path of `src/app/(chat)/api/chat/route.ts` is `api`, `chat`.
function routeOf(file) {
  const folders = file.split("/").slice(0, -1);
  return folders.slice(folders.indexOf("app") + 1).filter((each) => !/^\(.*\)$/.test(each));
}

function carrying(inputs, method, url) {
  if (method !== "GET") {
    const headers = { "content-type": "application/json" };
    return new Request(url, { method, headers, body: JSON.stringify(inputs) });
  }
  for (const [key, value] of Object.entries(inputs ?? {})) {
    url.searchParams.set(key, typeof value === "string" ? value : JSON.stringify(value));
  }
  return new Request(url);
}
