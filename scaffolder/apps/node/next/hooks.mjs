// Resolves the imports that only Next.js's own bundler would.

import { fileURLToPath, pathToFileURL } from "node:url";

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));

export const PROVIDED = {
  __proto__: null,
  "server-only": beside("empty.cjs"),
  "client-only": beside("empty.cjs"),
  "next/headers": beside("headers.cjs"),
  "next/headers.js": beside("headers.cjs"),
};

export function resolve(name, context, nextResolve) {
  if (name in PROVIDED) return { url: pathToFileURL(PROVIDED[name]).href, shortCircuit: true };
  // The package has no map of exports, so Node needs each file's full name.
  const isShort = /^next\/(server|cache|navigation|constants|og)$/.test(name);
  return nextResolve(isShort ? `${name}.js` : name, context);
}
