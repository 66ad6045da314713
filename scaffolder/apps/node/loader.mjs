// Imports an app's function and calls it. `NodeProcess` in node_process.py is the other side.
//
// Lines of JSON come in as `[id, inputs, key]` or `["ping"]`. Each gets one reply with the same `id`.
// It holds a result (see outputs.mjs), or an error as `message`, `detail` and `types`, or else a
// `fault` and its `fix`, which stop the run. The first reply has the id "start".

import { mkdirSync, rmSync } from "node:fs";
import { Socket } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setImmediate } from "node:timers/promises";

import { watchActs } from "./acts.mjs";
import { currentCall, running } from "./calls.mjs";
import { loadApp } from "./entry.mjs";
import { described, Fault } from "./errors.mjs";
import { prepareImports } from "./imports.mjs";
import { resultOf } from "./outputs.mjs";
import { leadToGateway } from "./traffic.mjs";

const settings = JSON.parse(process.env.SCAFFOLD_LOADER);
delete process.env.SCAFFOLD_LOADER;
const host = new Socket({ fd: settings.fd });
const reply = (message) => host.write(`${JSON.stringify(message)}\n`);

// Mark what each call prints, in the form that output.py reads.
for (const stream of [process.stdout, process.stderr]) {
  const write = stream.write.bind(stream);
  stream.write = (text, ...rest) => {
    const id = running.size === 1 ? [...running.keys()][0] : currentCall.getStore();
    if (id === undefined || typeof text !== "string") return write(text, ...rest);
    const bytes = Buffer.from(text).toString("latin1");
    const marked = bytes.replace(/[^]{1,4000}/g, (piece) => `\xff${id}\xfe${piece}\xfd`);
    return write(marked, "latin1", rest.find((each) => typeof each === "function"));
  };
}

// The last argument of an adapter or a set-up. Its folder is made only if it is asked for.
class Context {
  #folder;
  #user;

  set user(user) {
    this.#user = user;
  }

  get user() {
    if (this.#user) return this.#user;
    const fix = "set `prompts.conversation`, and write the adapter as `(entry, inputs, { user })`";
    throw new Fault("the adapter asks for `user`, and does not drive a conversation", fix);
  }
  #isMade = false;

  constructor(name) {
    this.#folder = join(settings.scratch, name);
  }

  get scratch() {
    if (!this.#isMade) {
      rmSync(this.#folder, { recursive: true, force: true }); // A killed run may have left it.
      mkdirSync(this.#folder, { recursive: true });
      this.#isMade = true;
    }
    return this.#folder;
  }

  close() {
    if (this.#isMade) rmSync(this.#folder, { recursive: true, force: true });
  }
}

async function call(app, id, inputs, key) {
  // A row has one path in every arm and run, since a prompt may hold it.
  const context = new Context(`row-${key}`);
  running.set(id, { files: new Map() });
  let answer;
  try {
    answer = await resultOf(await app(inputs, context));
  } catch (error) {
    answer = error instanceof Fault ? { fault: error.message, fix: error.fix } : described(error);
  }
  context.close(); // Before the reply, after which another arm may take the row.
  running.delete(id);
  reply({ id, ...answer });
  if (answer.fault) process.exit(1); // At once, so that the requests which it has begun stay here.
}

try {
  const adoptDispatchers = leadToGateway(settings);
  const imports = await prepareImports(settings);
  const endImport = watchActs(settings);
  const app = await loadApp(settings, imports, new Context(settings.setupFolder));
  await setImmediate(); // A stream that was made during the import opens its file a moment later.
  endImport();
  createInterface({ input: host }).on("line", (line) => {
    const [id, inputs, key] = JSON.parse(line);
    if (id === "ping") return reply({ id });
    adoptDispatchers();
    currentCall.run(id, call, app, id, inputs, key);
  });
  reply({ id: "start", drives: app.drives });
} catch (error) {
  const fault = error instanceof Fault ? error.message : described(error).detail;
  reply({ id: "start", fault, fix: error instanceof Fault ? error.fix : undefined });
}
