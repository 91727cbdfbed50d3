// How modules are found and compiled. Nothing here takes a setting from the project.

import { existsSync, readFileSync } from "node:fs";
import { createRequire, registerHooks } from "node:module";
import { tampered } from "./guards.mjs";

const SCORER = new URL(".", import.meta.url).href;
const ORACLE = "file:///opt/oracle/";
const SUITE_KIT = "file:///opt/node_modules/";
const DEPENDENCIES = "file:///node_modules/";
const TSX = "/opt/scorer-tools/node_modules/tsx/dist/loader.mjs";
const MODULE_SYNTAX = /^\s*(import\s*[\s{*"']|export\s)/m;

export async function installLoader(send) {
  // Into require's cache before tsx comes, or it would compile second copies for CommonJS.
  const require = createRequire(import.meta.url);
  require("./oracle-test.mjs");
  const decoy = require("./project-test.mjs");
  const { getBuiltinModule } = process;
  process.getBuiltinModule = (id) => (id === "node:test" ? decoy : getBuiltinModule(id));

  // Without this, tsx reads the project's tsconfig.json, whose `paths` can redirect any import.
  process.env.TSX_TSCONFIG_PATH = new URL("tsconfig.json", SCORER).pathname;
  // Its cache would be in a /tmp that is new each time.
  process.env.TSX_DISABLE_CACHE = "1";
  await import(TSX);

  registerHooks({
    resolve(specifier, context, next) {
      const from = context.parentURL ?? "";
      if (specifier === "node:test") {
        const trusted = [ORACLE, SUITE_KIT, DEPENDENCIES].some((root) => from.startsWith(root));
        const url = `${SCORER}${trusted ? "oracle" : "project"}-test.mjs`;
        return { url, format: "module", shortCircuit: true };
      }
      const found = next(specifier, context);
      if (found.url.startsWith(SCORER) && !from.startsWith(SCORER)) {
        tampered("the scorer");
        throw new Error("The code under test may not import the scorer.");
      }
      if (from.startsWith(ORACLE) && found.url.startsWith(SUITE_KIT)) {
        const name = specifier.match(/^(@[^/]+\/)?[^./][^/]*/)?.[0];
        if (name && shadows(name)) send("flag", "", `the project shadows the suite's ${name}`);
      }
      return found.url.startsWith(ORACLE) ? bySyntax(found) : found;
    },
  });
}

/** Where no package.json says which kind of module a file is, Node asks its syntax. tsx does not. */
function bySyntax(found) {
  const url = new URL(found.url);
  url.searchParams.delete("tsx-commonjs-export-preparse");
  const isModule =
    found.format === "commonjs" &&
    /\.[jt]s$/.test(url.pathname) &&
    !existsSync("/opt/oracle/package.json") &&
    MODULE_SYNTAX.test(readFileSync(url, "utf8"));
  return isModule ? { ...found, url: url.href, format: "module" } : found;
}

function shadows(name) {
  if (existsSync(`/workspace/node_modules/${name}`)) return true;
  try {
    const alias = new RegExp(`"${RegExp.escape(name)}(/[^"]*)?"\\s*:\\s*\\[`);
    return alias.test(readFileSync("/workspace/tsconfig.json", "utf8"));
  } catch {
    return false;
  }
}
