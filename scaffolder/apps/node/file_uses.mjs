// Reports the files that each call changes, and those that it then relies on.
//
// Two calls that use one such file at the same time may each read what the other wrote. A call
// relies on a file that it or its child makes, and that it then reads or hands on.

import fs from "node:fs";
import { resolve } from "node:path";

import { currentCall, running } from "./calls.mjs";

const { statSync } = fs;
const TICK = 10; // Milliseconds by which a file's time may lag behind the clock.

export function watchFileUses(report) {
  const tell = (route, path) => /^\/(dev|proc)\/|\/node_modules\//.test(path) || report(route, path);
  const inCall = (note) => (given) => {
    const call = running.get(currentCall.getStore());
    if (call && given) note(call, given);
  };
  return {
    read: inCall(({ files, firstChildAt }, path) => {
      if (!files.has(path)) files.set(path, false);
      if (files.get(path) || changedSince(path, firstChildAt)) tell("relied on", path);
    }),
    overwritten: inCall(({ files }, path) => {
      if (!files.has(path)) files.set(path, true);
      tell("touched", path);
    }),
    // The child may read or write any path in its command.
    startedChild: inCall((call, command) => {
      call.firstChildAt ??= Date.now();
      for (const word of command.join(" ").slice(0, 4096).match(/[^\s='"<>;]+/g) ?? []) {
        if (call.files.get(resolve(word))) tell("relied on", resolve(word));
        else if (/[./]/.test(word)) tell("touched", resolve(word));
      }
    }),
  };
}

function changedSince(path, moment) {
  try {
    return moment !== undefined && statSync(path).ctimeMs > moment - TICK;
  } catch {
    return false;
  }
}
