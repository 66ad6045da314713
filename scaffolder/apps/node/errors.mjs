// Errors, in the form that the host shows them.

import { inspect } from "node:util";

const HERE = new URL(".", import.meta.url).href;

// A mistake in the wiring, which every call would meet.
export class Fault extends Error {
  constructor(message, fix) {
    super(message);
    this.fix = fix;
  }
}

export function described(error) {
  const types = [];
  for (let each = error; each instanceof Error && types.length < 20; each = each.cause) {
    types.push(each.constructor.name, each.name);
  }
  const message = error instanceof Error ? `${types[0]}: ${error.message}` : inspect(error);
  const isOurs = (line) => /^\s+at /.test(line) && (/\bnode:/.test(line) || line.includes(HERE));
  const lines = String(error?.stack ?? message).split("\n");
  const detail = lines.filter((line) => !isOurs(line)).join("\n");
  return { message: message.split("\n")[0], detail: detail.replaceAll("file://", ""), types };
}
