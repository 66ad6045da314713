// Finds the ways out through native code: Node's own SQLite, and addons.

import { createRequire } from "node:module";

import { before } from "./patching.mjs";

// worker/isolation/databases.py has the same two patterns.
const NOT_CODE = /'[^']*'|"[^"]*"|--[^\n]*|\/\*.*?\*\//gs;
const WRITES =
  /\b(?:insert|update|delete|drop|alter|replace\s+into)\b|\bcreate\b(?![\w\s]*\sif\s+not\s+exists\b)/i;
// Addons that only compute. Any other may be the client of a database or a queue.
const ONLY_COMPUTES = new RegExp(
  "(?:tiktoken|tokenizers|onnxruntime|sharp|canvas|bcrypt|argon2|bufferutil|utf-8-validate" +
    "|msgpackr-extract|swc|rollup|rolldown|lightningcss|oxc|fsevents)",
);

const writes = (sql) => WRITES.test(String(sql).replace(NOT_CODE, " "));

export function watchAddons(onLoad) {
  before(process, "dlopen", (_, file) => {
    const [, installed] = String(file).match(/.*\/node_modules\/(.*)/) ?? [];
    if (!(installed && ONLY_COMPUTES.test(installed))) onLoad();
  });
}

// `beforeWrite` gets the path of each file that a statement may change.
export function watchSqlite(beforeWrite) {
  const sqlite = quietly("node:sqlite");
  if (!sqlite) return;
  const databases = sqlite.DatabaseSync.prototype;
  const { prepare } = databases;

  function changes(database) {
    for (const { file } of prepare.call(database, "PRAGMA database_list").all()) {
      if (file) beforeWrite(file);
    }
  }

  const { exec } = databases;
  databases.exec = function (sql) {
    if (writes(sql)) changes(this);
    return exec.call(this, sql);
  };
  databases.prepare = function (sql, ...rest) {
    const statement = prepare.call(this, sql, ...rest);
    for (const name of writes(sql) ? ["run", "get", "all", "iterate"] : []) {
      if (statement[name]) before(statement, name, () => changes(this));
    }
    return statement;
  };
}

// Load a module that this Node may lack, without its warning that it is experimental.
function quietly(name) {
  const { emitWarning } = process;
  process.emitWarning = () => {};
  try {
    return createRequire(import.meta.url)(name);
  } catch {
    return undefined;
  } finally {
    process.emitWarning = emitWarning;
  }
}
