// Runs the project's vitest. The arguments are the test files, `--`, and vitest's own options.
import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join, relative } from "node:path";
import Report from "./report.cjs";

const split = process.argv.indexOf("--", 2);
const files = process.argv.slice(2, split);
const given = process.argv.slice(split + 1);

// Vite compiles its settings into the nearest node_modules, and a kit's is read-only.
mkdirSync("node_modules", { recursive: true });
const manifest = createRequire(join(process.cwd(), "/")).resolve("vitest/package.json");
const { parseCLI, startVitest } = await import(join(dirname(manifest), "dist/node.js"));
// Before 1.3 vitest has no parseCLI.
const options = parseCLI?.(["vitest", "run", ...given]).options ?? {
  config: given[0] === "--config" ? given[1] : undefined,
};

// No option reaches the projects of a workspace, and checking types takes most of their time.
const withoutTypes = {
  onInit(vitest) {
    for (const { config } of vitest.projects ?? []) {
      if (config.typecheck) config.typecheck.enabled = false;
    }
  },
};

const vitest = await startVitest(
  "test",
  files.map((file) => relative(process.cwd(), file)),
  {
    ...options,
    run: true,
    watch: false,
    bail: 0,
    cache: false,
    coverage: { enabled: false },
    reporters: ["dot", withoutTypes],
  },
);

const report = new Report();
const VERDICTS = { pass: "passed", fail: "failed" };

function read(file, task, names) {
  for (const each of task.tasks) {
    const inner = [...names, each.name];
    if (each.tasks) read(file, each, inner);
    else report.add(file, inner, VERDICTS[each.result?.state] ?? "skipped", each.result?.errors);
  }
}

for (const file of vitest.state.getFiles()) {
  // vitest also runs the files whose paths merely contain a given one.
  if (files.length && !files.includes(file.filepath)) continue;
  if (file.result?.errors?.length) report.notLoaded(file.filepath, file.result.errors);
  read(file.filepath, file, file.projectName ? [`[${file.projectName}]`] : []);
}
report.write();
await vitest.close();
process.exit();
