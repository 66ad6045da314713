// Imports an app's function and calls it. `NodeProcess` in node_process.py is the other side.
//
// Lines of JSON come in as `[id, inputs]` or `["ping"]`. Each gets one reply with the same `id`,
// which holds `output`, or else `message`, `detail` and `types`. The first reply has the id
// "start", and holds `fault` and perhaps `fix` if the function cannot be loaded.

import { AsyncLocalStorage } from "node:async_hooks";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";

const NEEDS_TSX =
  "run `npm install --save-dev tsx` in the app, or compile it under `prompts.build` and name the " +
  "compiled file. Node 22.18 or later needs neither, if imports give their files' full names";

const [fd, entryPoint, origins, gateway] = JSON.parse(process.env.SCAFFOLD_LOADER);
delete process.env.SCAFFOLD_LOADER;
const host = new Socket({ fd });
const reply = (message) => host.write(`${JSON.stringify(message)}\n`);
const currentCall = new AsyncLocalStorage();
const running = new Set();

// Name each request's call. An address that is written in the code goes to the gateway too.
const plainFetch = globalThis.fetch;
globalThis.fetch = function fetch(input, init) {
  let url = String(input?.url ?? input);
  const number = origins.findIndex((origin) => url.startsWith(`${origin}/`));
  if (number >= 0) url = `${gateway}/${number}${url.slice(origins[number].length)}`;
  if (!url.startsWith(gateway)) return plainFetch(input, init);
  const headers = new Headers(init?.headers ?? input?.headers);
  headers.set("x-scaffold-call", currentCall.getStore() ?? "");
  // A dispatcher may be a proxy, which could not reach this machine's loopback.
  const options = { ...init, headers, dispatcher: undefined };
  return plainFetch(input instanceof Request ? new Request(url, input) : url, options);
};

// Mark what each call prints, in the form that output.py reads.
for (const stream of [process.stdout, process.stderr]) {
  const write = stream.write.bind(stream);
  stream.write = (text, ...rest) => {
    const id = running.size === 1 ? [...running][0] : currentCall.getStore();
    if (id === undefined || typeof text !== "string") return write(text, ...rest);
    const bytes = Buffer.from(text).toString("latin1");
    const marked = bytes.replace(/[^]{1,4000}/g, (piece) => `\xff${id}\xfe${piece}\xfd`);
    return write(marked, "latin1", rest.find((each) => typeof each === "function"));
  };
}

async function enableTypeScript(file) {
  let tsx;
  try {
    tsx = createRequire(file).resolve("tsx");
  } catch {
    if (process.features.typescript || /\.jsx?$/.test(file)) return;
    throw { fault: `Node ${process.versions.node} cannot run TypeScript by itself`, fix: NEEDS_TSX };
  }
  for (let folder = dirname(file); folder.startsWith(process.cwd()); folder = dirname(folder)) {
    const config = join(folder, "tsconfig.json");
    if (existsSync(config)) process.env.TSX_TSCONFIG_PATH ??= config;
  }
  await import(pathToFileURL(tsx));
}

async function load() {
  const [, path, name] = entryPoint.match(/(.*):(.*)/);
  const file = resolve(path);
  const needsCompiling = !/\.[cm]?js$/.test(file);
  if (needsCompiling) await enableTypeScript(file);
  const module = await import(pathToFileURL(file)).catch((error) => {
    const lacksTsx = needsCompiling && /TYPESCRIPT|TYPE_STRIPPING|FILE_EXTENSION/.test(error?.code);
    throw { fault: described(error).detail, fix: lacksTsx ? NEEDS_TSX : undefined };
  });
  // The exports of a CommonJS file are all under `default`.
  for (const exported of [module, module.default]) {
    const keys = name.split(".");
    const owner = keys.slice(0, -1).reduce((value, key) => value?.[key], exported);
    if (typeof owner?.[keys.at(-1)] === "function") return owner[keys.at(-1)].bind(owner);
  }
  throw {
    fault: `it exports no function \`${name}\`, only: ${Object.keys(module).join(", ")}`,
    fix: "export the function in every arm's code, or correct `prompts.entry_point`",
  };
}

async function asJson(value) {
  if (value?.textStream) value = value.textStream; // What the AI SDK's `streamText` returns.
  if (value instanceof Response) value = await value.text();
  if (value?.[Symbol.asyncIterator] || value?.[Symbol.toStringTag] === "Generator") {
    const parts = [];
    for await (const part of value) parts.push(part);
    if (parts.every((part) => typeof part === "string")) value = parts.join("");
    else if (parts.every(ArrayBuffer.isView)) value = Buffer.concat(parts).toString();
    else value = parts;
  }
  const text = JSON.stringify(value ?? null, (_, each) => {
    if (each instanceof Promise) throw new TypeError("the output holds a promise: await it");
    if (each instanceof Map) return Object.fromEntries(each);
    return each instanceof Set ? [...each] : each;
  });
  if (text === undefined) throw new TypeError(`the output is a ${typeof value}, which is not data`);
  return text;
}

function described(error) {
  const types = [];
  for (let each = error; each instanceof Error && types.length < 20; each = each.cause) {
    types.push(each.constructor.name, each.name);
  }
  const message = error instanceof Error ? `${types[0]}: ${error.message}` : inspect(error);
  const lines = String(error?.stack ?? message).split("\n");
  const detail = lines.filter((line) => !/^\s+at .*(\bnode:|loader\.mjs)/.test(line)).join("\n");
  return { message: message.split("\n")[0], detail: detail.replaceAll("file://", ""), types };
}

async function call(app, id, inputs) {
  running.add(id);
  try {
    reply({ id, output: await asJson(await app(inputs)) });
  } catch (error) {
    reply({ id, ...described(error) });
  } finally {
    running.delete(id);
  }
}

try {
  const app = await load();
  createInterface({ input: host }).on("line", (line) => {
    const [id, inputs] = JSON.parse(line);
    if (id === "ping") reply({ id });
    else currentCall.run(id, call, app, id, inputs);
  });
  reply({ id: "start" });
} catch (error) {
  reply({ id: "start", fault: error?.fault ?? described(error).detail, fix: error?.fix });
}
