// Runs the project's mocha once for each file, since one file that does not load would stop all.
// The arguments are the test files, `--`, and mocha's options. mocha loads this file as a reporter.
const { spawnSync } = require("node:child_process");
const { readFileSync, rmSync } = require("node:fs");
const { createRequire } = require("node:module");
const { dirname, join } = require("node:path");
const Report = require("/opt/scorer/report.cjs");

const titles = (each) => (each && !each.root ? [...titles(each.parent), each.title] : []);

module.exports = function Reporter(runner) {
  const report = new Report();
  const add = (verdict) => (test, error) => {
    // A hook that fails after its test has passed fails that test.
    const failed = (test.type === "hook" && test.ctx?.currentTest) || test;
    const file = failed.file ?? process.env.PINBENCH_FILE;
    report.add(file || "/workspace", titles(failed), verdict, error ? [error] : []);
    if (error) console.error(titles(failed).join(" > "), error);
  };
  runner.on("pass", add("passed"));
  runner.on("fail", add("failed"));
  runner.on("pending", add("skipped"));
  runner.on("end", () => report.write());
};

function main() {
  const split = process.argv.indexOf("--", 2);
  const [files, given] = [process.argv.slice(2, split), process.argv.slice(split + 1)];
  const manifest = createRequire(join(process.cwd(), "/")).resolve("mocha/package.json");
  const { bin, version } = require(manifest);
  const program = join(dirname(manifest), bin.mocha);
  const ours = ["--reporter", __filename, "--exit"];
  if (parseInt(version) >= 6) {
    ours.push("--no-package", "--no-bail", "--no-watch");
    if (!given.includes("--config")) ours.push("--no-config");
    // mocha adds the `spec` of its settings to the given files. Only ours are absolute paths.
    if (files.length) ours.push("--ignore", "!/**");
  }
  if (parseInt(version) >= 8) ours.push("--no-parallel");
  const report = new Report();
  const part = `${process.env.PINBENCH_REPORT}.part`;
  for (const file of files.length ? files : [""]) {
    rmSync(part, { force: true });
    const env = { ...process.env, PINBENCH_REPORT: part, PINBENCH_FILE: file };
    const words = [program, ...(file ? [file] : []), ...given, ...ours];
    const { status } = spawnSync(process.execPath, words, { env, stdio: "inherit" });
    try {
      for (const test of JSON.parse(readFileSync(part, "utf8")).tests) report.tests.push(test);
    } catch {
      report.notLoaded(file || "/workspace", [`mocha ended with status ${status} and no report.`]);
    }
  }
  report.write();
}

if (require.main === module) main();
