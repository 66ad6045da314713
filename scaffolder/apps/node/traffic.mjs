// Leads the app's HTTP requests to the gateway, each with the id of its call.
//
// Only the last step changes: where one request is sent. The client above it still follows
// redirects, aborts and reports addresses by itself. A client with its own proxy or certificates
// is left alone, since the gateway could not stand in for it, and acts.mjs reports its socket.
// Requests to a model are the exception: their cost must be seen.

import http from "node:http";
import https from "node:https";
import { stringify } from "node:querystring";
import { checkServerIdentity } from "node:tls";
import { types } from "node:util";

import { currentCall, running } from "./calls.mjs";
import { isAdapters } from "./conversation.mjs";

const DISPATCHERS = [2, 1].map((version) => Symbol.for(`undici.globalDispatcher.${version}`));
const OWN_CONNECTION = [
  ...["ca", "cert", "key", "pfx", "secureContext"],
  ...["socketPath", "lookup", "localAddress", "proxyEnv"],
];

// Return a function to call before each call, in case the app has set a new global dispatcher.
export function leadToGateway({ gateway, origins }) {
  const door = new URL(gateway);
  const isOurs = (url) => url.origin === door.origin;
  const isModels = (url) => isOurs(url) || origins.includes(url.origin);

  // Return the path and headers with which a request goes to the gateway, or undefined.
  function detour(origin, path, isPlain) {
    const url = new URL(origin);
    const id = currentCall.getStore();
    const headers = { "x-scaffold-call": String(id ?? "") };
    if (!running.has(id)) headers["x-scaffold-late"] = "1";
    if (isAdapters()) headers["x-scaffold-adapter"] = "1";
    if (isOurs(url)) return { path, headers };
    const { NODE_EXTRA_CA_CERTS, NODE_TLS_REJECT_UNAUTHORIZED } = process.env;
    const trustsOthers = NODE_EXTRA_CA_CERTS || NODE_TLS_REJECT_UNAUTHORIZED === "0";
    if (!isModels(url) && (!isPlain || (url.protocol === "https:" && trustsOthers))) return;
    headers["x-scaffold-url"] = url.origin + path;
    return { path: `${door.pathname}/any`, headers };
  }

  leadNodeHttp(door, detour);
  return leadUndici(door, detour, isModels);
}

const setsOwnConnection = (options) =>
  OWN_CONNECTION.some((name) => options[name]) ||
  options.rejectUnauthorized === false ||
  (options.checkServerIdentity ?? checkServerIdentity) !== checkServerIdentity;

// Node's `fetch` and the undici package send every request through a dispatcher.
function leadUndici(door, detour, isModels) {
  const adopted = new WeakSet();

  function adopt(agent) {
    if (!isPlainAgent(agent) || adopted.has(agent)) return;
    adopted.add(agent);
    const dispatch = agent.dispatch.bind(agent);
    agent.dispatch = (options, handler) => {
      const given = flatHeaders(options.headers);
      const namesHost = given.some((each, at) => at % 2 === 0 && /^host$/i.test(each));
      const path = options.path + (options.query ? `?${stringify(options.query)}` : "");
      const isTunnel = options.upgrade || options.method === "CONNECT";
      const way = !isTunnel && detour(options.origin, path, !namesHost);
      if (!way) return dispatch(options, handler);
      const headers = [...given, ...Object.entries(way.headers).flat()];
      const changed = { origin: door.origin, path: way.path, query: undefined, headers };
      return dispatch({ ...options, ...changed }, handler);
    };
  }

  const adoptGlobals = () => DISPATCHERS.forEach((key) => adopt(globalThis[key]));
  void Response; // This loads Node's own undici, which then makes its dispatcher.
  adoptGlobals();
  const builtIn = DISPATCHERS.map((key) => globalThis[key]).find(Boolean);
  const plainFetch = globalThis.fetch;
  globalThis.fetch = function fetch(input, init) {
    adoptGlobals();
    adopt(init?.dispatcher);
    const url = String(input?.url ?? input);
    // Any other dispatcher may be a proxy, which could not reach this machine's loopback.
    const needsOurs = URL.canParse(url) && isModels(new URL(url)) && !adopted.has(init?.dispatcher);
    return plainFetch(input, needsOurs ? { ...init, dispatcher: builtIn } : init);
  };
  return adoptGlobals;
}

// Tell whether a dispatcher only connects straight to each host. One that is not known does more.
function isPlainAgent(agent) {
  if (agent?.constructor.name !== "Agent" || types.isProxy(agent)) return false;
  const own = Object.getOwnPropertySymbols(agent).map((key) => [key.description, agent[key]]);
  const { options, factory } = Object.fromEntries(own);
  if (factory?.name !== "defaultFactory" || typeof options?.connect === "function") return false;
  return !setsOwnConnection({ ...options, ...options?.connect });
}

function flatHeaders(headers) {
  if (Array.isArray(headers)) return Array.isArray(headers[0]) ? headers.flat() : headers;
  return (headers?.[Symbol.iterator] ? [...headers] : Object.entries(headers ?? {})).flat();
}

// Every request of node:http and node:https is handed to an agent, before its head is written.
function leadNodeHttp(door, detour) {
  const { addRequest, createConnection } = http.Agent.prototype;
  const direct = new http.Agent();
  const connectors = new Set([createConnection, https.Agent.prototype.createConnection]);
  http.Agent.prototype.addRequest = function (request, given, ...rest) {
    const options = { ...given, ...this.options };
    const host = options.host?.includes(":") ? `[${options.host}]` : options.host;
    const origin = `${request.protocol}//${host}:${options.port}`;
    const isTunnel = !request.path.startsWith("/") || request.hasHeader("upgrade");
    const isOrdinary = URL.canParse(origin) && !(isTunnel || options.socketPath || request._header);
    const isPlain = () =>
      connectors.has(this.createConnection) &&
      this.createSocket === http.Agent.prototype.createSocket &&
      request.getHeader("host") === new URL(origin).host &&
      !setsOwnConnection(options);
    const way = isOrdinary && detour(origin, request.path, isPlain());
    if (!way) return addRequest.call(this, request, given, ...rest);
    // The head is written from these, and the app goes on seeing its own.
    const writeHead = request._implicitHeader;
    request._implicitHeader = function () {
      const { path } = this;
      for (const [name, value] of Object.entries(way.headers)) this.setHeader(name, value);
      this.path = way.path;
      writeHead.call(this);
      this.path = path;
    };
    const { timeout, signal } = options;
    addRequest.call(direct, request, { host: door.hostname, port: door.port, timeout, signal });
  };
}
