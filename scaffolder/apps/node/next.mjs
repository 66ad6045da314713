// What Next.js gives a route handler, through its public interface and with no server.

import { AsyncLocalStorage } from "node:async_hooks";
import Module, { createRequire } from "node:module";
import { join } from "node:path";

import { PROVIDED, resolve } from "./next/hooks.mjs";

// Return `during(request, work)`, which calls `work` with that request as Next.js's current one.
export function prepareNext(folder) {
  const require = createRequire(join(folder, "package.json"));
  globalThis.AsyncLocalStorage ??= AsyncLocalStorage; // Next.js expects it there.
  replaceProvidedModules();
  const fromNext = createRequire(require.resolve("next/package.json"));
  // As `next dev` does. The settings for production may name real accounts.
  optional(fromNext, "@next/env")?.loadEnvConfig(folder, true, { info() {}, error: console.error });
  const { requests } = createRequire(import.meta.url)(PROVIDED["next/headers"]);
  const NextRequest = optional(require, "next/server")?.NextRequest ?? Request;
  return function during(plain, work) {
    const request = plain instanceof NextRequest ? plain : new NextRequest(plain);
    return requests.run(request, work, request);
  };
}

function replaceProvidedModules() {
  const resolveFilename = Module._resolveFilename;
  Module._resolveFilename = function (name, ...rest) {
    return PROVIDED[name] ?? resolveFilename.call(this, name, ...rest);
  };
  if (Module.registerHooks) Module.registerHooks({ resolve });
  else Module.register("./next/hooks.mjs", import.meta.url);
}

function optional(require, name) {
  try {
    return require(name);
  } catch (error) {
    if (error.code !== "MODULE_NOT_FOUND") throw error;
  }
}
