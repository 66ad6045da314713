// Which of the host's calls a piece of the app's code is running for.

import { AsyncLocalStorage } from "node:async_hooks";

export const currentCall = new AsyncLocalStorage();
export const running = new Set();
