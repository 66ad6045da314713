// Turns what the app returns into a result for the host, which is one of:
//   output    JSON text
//   response  a `Response`, as `status`, `headers` and `body`
//   text      a stream of text or bytes, joined
//   items     any other stream, as a JSON list
// The host reads the last three in replies.py, as it reads a service's reply.

import { finished, frameworkData } from "./frameworks.mjs";

const LARGEST = 64 * 2 ** 20;
const MOST_ITEMS = 1_000_000;

export async function resultOf(returned) {
  const value = await finished(returned);
  if (isResponse(value)) {
    const chunks = await partsOf(value.body ?? []);
    const body = Buffer.concat(chunks.map((chunk) => Buffer.from(chunk))).toString();
    return { response: { status: value.status, headers: Object.fromEntries(value.headers), body } };
  }
  if (!(value?.[Symbol.asyncIterator] || value?.[Symbol.toStringTag] === "Generator")) {
    return { output: asJson(value) };
  }
  const parts = await partsOf(value);
  if (parts.every((part) => typeof part === "string")) return { text: parts.join("") };
  if (parts.every(ArrayBuffer.isView)) return { text: Buffer.concat(parts).toString() };
  return { items: asJson(parts) };
}

// undici and node-fetch each have a class of their own.
const isResponse = (value) => value?.[Symbol.toStringTag] === "Response";

async function partsOf(stream) {
  const parts = [];
  let size = 0;
  for await (const part of stream) {
    size += part?.length ?? 0;
    if (parts.push(part) > MOST_ITEMS || size > LARGEST) {
      throw new RangeError("the output is larger than 64 MB, or has over a million parts");
    }
  }
  return parts;
}

function asJson(value) {
  // JSON.stringify refuses a BigInt, and a Number would round it. So its digits go in afterwards.
  const mark = `bigint-${Math.random().toString(36).slice(2)}:`;
  let hasBigInt = false;
  const text = JSON.stringify(value ?? null, function (key, written) {
    const each = this[key]; // As it was before its `toJSON`.
    if (typeof written === "bigint") {
      hasBigInt = true;
      return `${mark}${written}`;
    }
    if (typeof each !== "object" || each === null) return written;
    if (each instanceof Promise) throw new TypeError("the output holds a promise: await it");
    if (isResponse(each) || each[Symbol.asyncIterator]) {
      throw new TypeError("the output holds a stream or a Response: return it alone, or read it");
    }
    if (each instanceof Map) return Object.fromEntries(each);
    if (each instanceof Set) return [...each];
    if (each instanceof Error) return { name: each.name, message: each.message };
    return frameworkData(each) ?? written;
  });
  if (text === undefined) throw new TypeError(`the output is a ${typeof value}, which is not data`);
  return hasBigInt ? text.replace(new RegExp(`"${mark}(-?\\d+)"`, "g"), "$1") : text;
}
