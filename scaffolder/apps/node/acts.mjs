// Reports what leaves the process by another way than the gateway: a socket, a child or a file.
//
// Each report is a line `[call, route, target]`, and the act waits for the host's one byte in
// reply. So the host knows of it even if this process is killed a moment later. In a sealed
// process the act is then prevented, and so is a socket that the host refuses.

import childProcess from "node:child_process";
import dgram from "node:dgram";
import { readSync, writeSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import { basename } from "node:path";
import tls from "node:tls";
import workerThreads from "node:worker_threads";

import { currentCall, running } from "./calls.mjs";
import { watchFiles } from "./file_acts.mjs";
import { watchAddons } from "./native.mjs";
import { before } from "./patching.mjs";
import { watchFileUses } from "./file_uses.mjs";

const [read, write] = [readSync, writeSync];

// Return a function to call when the import has ended.
export function watchActs({ acts, gateway, sealed, scratch }) {
  const told = new Map();
  const state = { importing: true, sealed };

  function report(route, target) {
    const id = currentCall.getStore();
    const line = `${JSON.stringify([running.has(id) ? id : null, route, target])}\n`;
    if (running.has(id) && told.has(line)) return told.get(line);
    const reply = Buffer.alloc(1);
    write(acts, line);
    read(acts, reply);
    told.set(line, reply.toString() === "y");
    return told.get(line);
  }

  // Return whether the act may happen.
  function act(route, target) {
    if (!report(route, target)) return false;
    if (sealed) throw new Error(`this check of the app may not use the ${route} ${target}`);
    return true;
  }

  watchSockets(act, new URL(gateway).host);
  const fileUses = watchFileUses(report);
  const children = watchChildren(act, fileUses, state);
  watchFiles(act, (path) => report("shared file", path), fileUses, state, scratch);
  watchAddons(() => act("native client", ""));
  syncBuiltinESMExports();
  return () => {
    state.importing = false;
    for (const name of children.values()) report("child", name);
  };
}

// A connection or a pipe may be opened once and serve many calls, so each write is an act too.
function watchWrites(stream, act) {
  if (!stream) return;
  before(stream, "write", act);
  before(stream, "end", (data) => data != null && typeof data !== "function" && act());
}

const refused = (target) =>
  Object.assign(new Error(`connect ECONNREFUSED ${target}`), { code: "ECONNREFUSED" });

function watchSockets(act, gateway) {
  const targets = new WeakMap();

  function follow(socket, target) {
    targets.set(socket, target);
    watchWrites(socket, () => act("socket", target));
    return socket;
  }

  const { connect } = net.Socket.prototype;
  net.Socket.prototype.connect = function (...given) {
    const [{ path, host, port }] = Array.isArray(given[0]) ? given[0] : net._normalizeArgs(given);
    const target = path ?? `${host ?? "localhost"}:${port}`;
    if (target === gateway) return connect.apply(this, given);
    if (act("socket", target)) return follow(connect.apply(this, given), target);
    this.connecting = true; // So that what is written meanwhile waits, as for a host that is down.
    setImmediate(() => this.destroy(refused(target)));
    return this;
  };
  // A database's client may begin TLS on a connection that is open, and write there from then on.
  const connectSecurely = tls.connect;
  tls.connect = (...given) => {
    const target = targets.get(given.find((each) => each?.socket)?.socket);
    return target ? follow(connectSecurely(...given), target) : connectSecurely(...given);
  };
  const datagrams = dgram.Socket.prototype;
  const { send } = datagrams;
  datagrams.send = function (...given) {
    const [port, host] = given.slice(typeof given[2] === "number" ? 3 : 1);
    const peer = typeof port === "number" ? { port, address: host } : this.remoteAddress();
    const target = `${typeof peer.address === "string" ? peer.address : "localhost"}:${peer.port}`;
    if (act("socket", target)) return send.apply(this, given);
    // Nobody hears that a datagram was lost.
    if (typeof given.at(-1) === "function") setImmediate(given.at(-1), null, 0);
  };
}

// Return the children of the import that are still running, each with its name.
function watchChildren(act, fileUses, state) {
  const alive = new Map();
  const use = (name) => state.importing || act("child", name);

  function start(name, command) {
    if (!state.importing) act("child", name);
    else if (name !== "git" && !isInPackage()) act("start-up", "");
    fileUses.startedChild(command);
  }

  function follow(child, name, sender) {
    if (state.importing) alive.set(child, name);
    for (const ending of ["exit", "error"]) {
      before(child, "emit", (event) => event === ending && alive.delete(child));
    }
    watchWrites(child.stdin, () => use(name));
    if (child[sender]) before(child, sender, () => use(name));
  }

  const { spawn } = childProcess.ChildProcess.prototype;
  childProcess.ChildProcess.prototype.spawn = function (options) {
    const isShell = /(^|\/)sh$/.test(options.file) && options.args?.[1] === "-c";
    const name = programOf(isShell ? options.args[2] : options.file, isShell);
    if (isCompiler(options.file)) return spawn.call(this, options);
    start(name, options.args ?? []);
    const result = spawn.call(this, options);
    follow(this, name, "send");
    return result;
  };
  before(childProcess, "execSync", (line) => start(programOf(line, true), [line]));
  for (const name of ["spawnSync", "execFileSync"]) {
    before(childProcess, name, (file, args) => {
      if (!isCompiler(file)) start(programOf(file, false), Array.isArray(args) ? args : []);
    });
  }
  // A thread has modules of its own, in which nothing is watched.
  workerThreads.Worker = class Worker extends workerThreads.Worker {
    constructor(file, options) {
      const isOurs = isCompiler(file);
      if (!isOurs) use("a worker thread");
      super(file, options);
      if (!isOurs) follow(this, "a worker thread", "postMessage");
    }
  };
  return alive;
}

// Tell whether the code that is starting a child belongs to an installed package.
function isInPackage() {
  const ours = new URL(".", import.meta.url).href;
  const frames = new Error().stack.split("\n").slice(1);
  const caller = frames.find((line) => !line.includes(ours) && !/\bnode:|<anonymous>\)/.test(line));
  return !caller || caller.includes("/node_modules/");
}

// tsx keeps esbuild running, and asks it for each file that the app imports later.
const isCompiler = (file) => /\/node_modules\/@?esbuild\/|\/@?esbuild-[^/]*\//.test(String(file));
const programOf = (text, isLine) => basename(isLine ? text.trim().split(/\s/)[0] : String(text));
