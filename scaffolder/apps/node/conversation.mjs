// `user`, for an adapter that drives a conversation. worker/conversation.py has the protocol.

import { AsyncLocalStorage } from "node:async_hooks";
import http from "node:http";
import { json } from "node:stream/consumers";

import { resultOf } from "./outputs.mjs";

const USER_URL = "http://user.invalid/";
const TAKES_USER = /^[^(]*\((?:[^(){}]|\{[^{}]*\})*,\s*\{[^{}]*\buser\b[^{}]*\}\s*,?\s*\)/;

const talks = new AsyncLocalStorage();
const inEntry = new AsyncLocalStorage();

// Tell whether an adapter is written as `(entry, inputs, { user })`.
export const takesUser = (adapter) => adapter.length === 3 && TAKES_USER.test(String(adapter));

// Tell whether the request that is being sent is the adapter's own, and not the app's.
export function isAdapters() {
  const talk = talks.getStore();
  return Boolean(talk && !inEntry.getStore() && (talk.isOver || talk.isAppContained));
}

export function driven(adapter, entry, isFunction, gateway) {
  return (inputs, context) => {
    // The app runs only inside a function that returns plain data. An object runs anywhere.
    const talk = { isOver: false, isAppContained: isFunction };
    const note = (result) => void (talk.isAppContained &&= isData(result));
    function apply(target, self, given) {
      const result = inEntry.run(true, () => Reflect.apply(target, self, given));
      if (result instanceof Promise) return result.then((value) => (note(value), value));
      return (note(result), result);
    }
    function get(target, key) {
      if (typeof target[key] === "function" && !(key in Function.prototype)) note(target[key]);
      return target[key];
    }
    function construct(target, given) {
      talk.isAppContained = false;
      return new target(...given);
    }
    context.user = async (reply = null) => {
      const { message } = await ask(gateway, JSON.stringify(await resultOf(await reply)));
      talk.isOver ||= message === null;
      return message;
    };
    const watched = isFunction ? new Proxy(entry, { apply, get, construct }) : entry;
    return talks.run(talk, adapter, watched, inputs, context);
  };
}

function isData(value) {
  if (typeof value !== "object" || value === null) return typeof value !== "function";
  const isPlain = [Object.prototype, Array.prototype].includes(Object.getPrototypeOf(value));
  return isPlain && Object.values(value).every((each) => typeof each !== "function");
}

// Not with `fetch`, which gives up on a response after five minutes.
function ask(gateway, body) {
  return new Promise((resolve, reject) => {
    const options = { method: "POST", headers: { "x-scaffold-url": USER_URL } };
    const request = http.request(`${gateway}/any`, options, (response) => {
      // Otherwise the call has been ended, and the adapter must not go on.
      if (response.statusCode === 200) resolve(json(response));
      else response.resume();
    });
    request.on("error", reject).end(body);
  });
}
