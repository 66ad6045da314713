// Finds the app's writes to files that are neither in its snapshot nor its own temporary ones.
//
// A file that it consults and then writes may carry state from arm to arm, so `share` is told of it.

import fs from "node:fs";
import { devNull, tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { watchSqlite } from "./native.mjs";

const { O_APPEND, O_CREAT, O_EXCL, O_RDWR, O_TRUNC, O_WRONLY } = fs.constants;
const { existsSync } = fs;
const realPath = fs.realpathSync.native;

// For each function, the positions of the paths that it changes.
const CONTENT = { truncate: [0], chmod: [0], chown: [0], utimes: [0], copyFile: [1], cp: [1] };
const NAMES = { rename: [0, 1], unlink: [0], rm: [0], rmdir: [0], symlink: [1], link: [1] };
// For each that opens a file, its flag if none is given.
const OPENING = { open: "r", readFile: "r", writeFile: "w", appendFile: "a" };
const LOOKING = ["access", "stat", "lstat"];
const MOST_SHARED = 20;

export function watchFiles(act, share, fileUses, state, scratch) {
  const temporary = real(tmpdir());
  const own = new Set([process.cwd(), real(scratch)]);
  const [lookedFor, read, shared] = [new Set(), new Set(), new Set()];

  function isOwn(path) {
    if (path.startsWith(join(temporary, "tsx-"))) return true; // The compiler's cache.
    for (let at = path; at !== dirname(at); at = dirname(at)) if (own.has(at)) return true;
    return /^\/(dev\/(null|tty|stdout|stderr|pts\/|fd\/)|proc\/\d+\/fd\/)/.test(path);
  }

  function changes(path, route = "file") {
    if (path && !state.importing && !isOwn(path)) act(route, path);
  }

  function shares(path) {
    if (!path || shared.size === MOST_SHARED || shared.has(path) || isOwn(path)) return;
    shared.add(path);
    share(path);
  }

  // A file that is only looked for and appended to is a log.
  function writes(given, { appends = false } = {}) {
    const path = pathOf(given);
    if (read.has(path) || (lookedFor.has(path) && !appends)) shares(fileOf(given));
  }

  watchSqlite((file) => {
    shares(real(file));
    changes(real(file), "database");
  });

  // Each check gets a function's arguments, and may return others to use.
  const checks = {
    mkdir: ([given]) => void (existsSync(given) || changes(placeOf(given))),
    mkdtemp: ([prefix]) => void (isInside(placeOf(prefix), temporary) || changes(placeOf(prefix))),
  };
  for (const [name, positions] of Object.entries({ ...CONTENT, ...NAMES })) {
    const locate = name in NAMES ? placeOf : fileOf;
    checks[name] = (given) => {
      if (name === "rename" || name === "copyFile") {
        writes(given[1]);
        fileUses.overwritten(pathOf(given[1]));
      }
      positions.forEach((at) => changes(locate(given[at])));
    };
  }
  const looksFor = ([given]) => void lookedFor.add(pathOf(given));
  for (const name of LOOKING) checks[name] = looksFor;
  for (const [name, usual] of Object.entries(OPENING)) {
    checks[name] = ([given, ...rest]) => {
      const stated = name === "open" ? rest[0] : rest[name === "readFile" ? 0 : 1]?.flag;
      const flag = ["string", "number"].includes(typeof stated) ? stated : usual;
      const has = (letters, bits) => (typeof flag === "string" ? letters.test(flag) : flag & bits);
      const path = has(/[wa+]/, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) && fileOf(given);
      if (has(/w/, O_TRUNC)) fileUses.overwritten(pathOf(given));
      else if (!has(/^a[^+]*$/, O_WRONLY)) fileUses.read(pathOf(given));
      if (!path) return void read.add(pathOf(given));
      if (isOwn(path)) return;
      // A temporary file is the app's own only if nobody else could have been using it.
      const isNew = has(/x/, O_EXCL) && dirname(path) === temporary && !existsSync(path);
      if (isNew) return void own.add(path);
      if (state.importing && state.sealed && has(/a/, O_APPEND)) return [devNull, ...rest];
      writes(given, { appends: has(/a/, O_APPEND) });
      changes(path);
    };
  }

  patch(fs, "existsSync", (run, given) => run(looksFor(given) ?? given));
  for (const [name, check] of Object.entries(checks)) {
    const keep = (made) => (name === "mkdtemp" && made && own.add(real(String(made))), made);
    patch(fs, `${name}Sync`, (run, given) => keep(run(check(given) ?? given)));
    patch(fs.promises, name, async (run, given) => keep(await run(check(given) ?? given)));
    patch(fs, name, (run, given) => {
      const done = given.at(-1);
      if (typeof done !== "function") return run(given);
      try {
        given = check(given) ?? given;
      } catch (error) {
        return process.nextTick(done, error);
      }
      if (name !== "mkdtemp") return run(given);
      return run([...given.slice(0, -1), (error, made) => done(error, keep(made))]);
    });
  }
}

function patch(owner, name, replacement) {
  owner[name] = new Proxy(owner[name], {
    apply: (original, self, given) => replacement((used) => original.apply(self, used), given),
  });
}

const isInside = (path, folder) => path.startsWith(`${folder}/`);

// A path that is given as text, bytes or a URL. A file that is open already has none.
function pathOf(given) {
  if (given instanceof URL) return given.protocol === "file:" ? fileURLToPath(given) : undefined;
  return typeof given === "string" || Buffer.isBuffer(given) ? resolve(String(given)) : undefined;
}

// The file that a write would reach, through any link.
function fileOf(given) {
  const path = pathOf(given);
  return path?.startsWith("/dev/std") ? path : path && real(path);
}

// The entry in its folder, which may itself be a link.
function placeOf(given) {
  const path = pathOf(given);
  return path && join(real(dirname(path)), basename(path));
}

function real(path) {
  try {
    return realPath(path);
  } catch {
    return path === dirname(path) ? path : join(real(dirname(path)), basename(path));
  }
}
