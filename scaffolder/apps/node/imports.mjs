// Makes the app's files importable as its own tools would: TypeScript, path aliases and Next.js.

import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, dirname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";

import { described, Fault } from "./errors.mjs";
import { prepareNext } from "./next.mjs";

const INSTALL_TSX =
  "install tsx, which runs TypeScript and follows its path aliases: `npm install --save-dev tsx` " +
  "in the app, or `npm install --global tsx`. Or compile the app under `prompts.build`, and name " +
  "the compiled file";
const INSTALL_WITH_YARN =
  "run `yarn install`. If Yarn's Plug'n'Play still cannot load it, install the packages as " +
  "files: `YARN_NODE_LINKER=node-modules yarn install`";
const ONLY_A_COMPILER_READS = /TYPESCRIPT|TYPE_STRIPPING|FILE_EXTENSION|DIR_IMPORT|IMPORT_ATTRIBUTE/;

const isTypeScript = (file) => !/\.[cm]?js$/.test(file);

// Return `importFile(path)`, and `during(request, work)` for the framework's view of a request.
export async function prepareImports({ entry, adapter, setup, checkout }) {
  const file = resolve(entry.file);
  const files = [entry, adapter, setup].filter(Boolean).map((each) => each.file);
  const project = nearest(file, "package.json");
  const isNext = Boolean(project && declares(project, "next") && locate("next/package.json", file));
  const config = nearest(file, "tsconfig.json", "jsconfig.json");
  const wantsTsx = files.some(isTypeScript) || isNext || config?.endsWith("jsconfig.json");
  const tsx = wantsTsx && findTsx(file, join(checkout, entry.file));
  if (tsx) {
    if (config) process.env.TSX_TSCONFIG_PATH ??= config;
    await import(pathToFileURL(tsx));
  } else if (files.some(isTypeScript) && !process.features.typescript) {
    throw new Fault(`Node ${process.versions.node} cannot run TypeScript by itself`, INSTALL_TSX);
  }

  function fixFor(error) {
    const isMissing = /MODULE_NOT_FOUND/.test(error?.code);
    const needsCompiler = ONLY_A_COMPILER_READS.test(error?.code) || error instanceof SyntaxError;
    if (!tsx && wantsTsx && needsCompiler) return INSTALL_TSX;
    if (!tsx && isMissing && (wantsTsx || config)) {
      return `if it is a package, install the app's packages. Otherwise ${INSTALL_TSX}`;
    }
    const usesYarn = process.versions.pnp || nearest(file, ".yarnrc.yml", ".pnp.cjs");
    return isMissing && usesYarn ? INSTALL_WITH_YARN : undefined;
  }

  const importFile = (path) =>
    import(pathToFileURL(resolve(path))).catch((error) => {
      throw new Fault(described(error).detail, fixFor(error));
    });
  const during = isNext ? prepareNext(dirname(project)) : (request, work) => work(request);
  return { importFile, during };
}

// An older commit may not list tsx, so the checkout's will do, or one on the PATH.
function findTsx(...files) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const programs = folders.map((folder) => join(folder, "tsx")).filter(existsSync);
  // One at a time: under Plug'n'Play, a look in the checkout would load its map beside the arm's.
  for (const place of [...files, ...programs.map((program) => realpathSync(program))]) {
    const found = locate("tsx", place);
    if (found) return found;
  }
}

function locate(name, importer) {
  try {
    return createRequire(importer).resolve(name);
  } catch {
    return undefined;
  }
}

function declares(project, name) {
  const { dependencies, devDependencies } = createRequire(project)(project);
  return name in { ...dependencies, ...devDependencies };
}

// Find one of these files in the folders above `file`, as far as the snapshot's root.
function nearest(file, ...names) {
  for (let folder = dirname(file); folder.startsWith(process.cwd()); folder = dirname(folder)) {
    const found = names.map((name) => join(folder, name)).find(existsSync);
    if (found) return found;
  }
}
