// Runs the project's jest with the given arguments. jest then loads this file as a reporter.
const { createRequire } = require("node:module");
const { join } = require("node:path");
const Report = require("./report.cjs");

module.exports = class Reporter {
  onRunComplete(_, { testResults }) {
    const report = new Report();
    for (const { testFilePath, testResults: tests, testExecError, displayName } of testResults) {
      if (testExecError) report.notLoaded(testFilePath, [testExecError]);
      const project = displayName ? [`[${displayName.name ?? displayName}]`] : [];
      for (const { ancestorTitles, title, status, failureMessages } of tests) {
        const verdict = status === "passed" || status === "failed" ? status : "skipped";
        report.add(testFilePath, [...project, ...ancestorTitles, title], verdict, failureMessages);
      }
    }
    report.write();
  }
};

if (require.main === module) {
  const ours = ["--reporters=default", `--reporters=${__filename}`, "--ci", "--bail=0"];
  const quiet = ["--coverage=false", "--watchman=false", "--forceExit"];
  process.env.NODE_ENV ??= "test";
  const jest = createRequire(join(process.cwd(), "/"))("jest");
  jest.run([...ours, ...quiet, ...process.argv.slice(2)]);
}
