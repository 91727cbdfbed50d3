// Loaded into each Node process of `npm test`. A test script that runs a coverage tool of its
// own sends V8's counters to that tool's folder, and this brings a copy back.

const COUNTERS = "/opt/coverage/v8";
const elsewhere = process.env.NODE_V8_COVERAGE;

if (elsewhere && elsewhere !== COUNTERS) {
  const { copyFileSync, readdirSync } = require("node:fs");
  const folder = require("node:path").resolve(elsewhere);
  process.on("exit", () => {
    try {
      const before = new Set(readdirSync(folder));
      require("node:v8").takeCoverage();
      for (const name of readdirSync(folder)) {
        if (name.startsWith(`coverage-${process.pid}-`) && !before.has(name)) {
          copyFileSync(`${folder}/${name}`, `${COUNTERS}/${name}`);
        }
      }
    } catch {
      // The folder is the project's to remove. That must not fail its tests.
    }
  });
}
