// Turns V8's counters into lines. Standard input lists [path, lines] for each measured file, and
// the answer lists how many of those lines ran.

import { mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";
import { fileURLToPath, pathToFileURL } from "node:url";

const COUNTERS = "/opt/coverage/v8";
const KEPT = "/tmp/kept";
const NOT_THE_PROJECTS = /^\/opt\/|\/node_modules\//;

const require = createRequire("/opt/scorer-tools/");
const { Report } = require("c8");

// c8 has no switch against `c8 ignore` comments, which count any line as covered.
const { prototype } = require("v8-to-istanbul/lib/source");
if (!prototype._parseIgnore) throw new Error("This c8 would obey `c8 ignore` comments.");
prototype._parseIgnore = () => undefined;

const measured = new Map(await json(process.stdin));

/** One process's counters, for the measured files and for code that may be compiled from them. */
function relevant(counters) {
  const kept = { result: [], "source-map-cache": {} };
  for (const script of counters.result) {
    if (!/^(file:\/\/)?\//.test(script.url) || !script.functions.length) continue;
    const path = script.url.startsWith("/") ? script.url : fileURLToPath(script.url);
    const url = pathToFileURL(path).href;
    const map = counters["source-map-cache"]?.[script.url];
    if (NOT_THE_PROJECTS.test(path) || !(map?.data || measured.has(path))) continue;
    kept.result.push({ ...script, url });
    if (map?.data) kept["source-map-cache"][url] = map;
  }
  return kept;
}

mkdirSync(KEPT);
const isThere = statSync(COUNTERS, { throwIfNoEntry: false })?.isDirectory();
for (const entry of isThere ? readdirSync(COUNTERS, { withFileTypes: true }) : []) {
  if (!entry.isFile()) continue;
  let kept;
  try {
    kept = relevant(JSON.parse(readFileSync(`${COUNTERS}/${entry.name}`, "utf8")));
  } catch (error) {
    // A process that was killed while it wrote.
    console.error(`${entry.name} is left out: ${error.message}`);
    continue;
  }
  writeFileSync(`${KEPT}/${entry.name}`, JSON.stringify(kept));
}

// Through the library, c8 reads no .c8rc and no package.json.
const report = Report({
  tempDirectory: KEPT,
  resolve: "",
  exclude: [],
  extension: false,
  allowExternal: true,
  excludeNodeModules: false,
  excludeAfterRemap: true,
});
report.exclude.shouldInstrument = (path) => measured.has(path);
const { data } = await report.getCoverageMapFromAllCoverageFiles();

const covered = [...measured].map(([path, lines]) => {
  const counts = Object.entries(data[path]?.getLineCoverage() ?? {});
  return counts.filter(([line, count]) => count > 0 && line <= lines).length;
});
process.stdout.write(JSON.stringify(covered));
