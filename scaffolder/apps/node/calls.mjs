// Which of the host's calls a piece of the app's code is running for.

import { AsyncLocalStorage } from "node:async_hooks";

export const currentCall = new AsyncLocalStorage();
// By id. `files` has those that a call has opened: true for one that it overwrote before any read.
export const running = new Map();
