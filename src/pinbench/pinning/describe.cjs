// Looks up releases.json's NAME@VERSION in the registry, with npm's own client and settings.
const { readFileSync, writeFileSync } = require("node:fs");
const { createRequire } = require("node:module");

const fromNpm = createRequire(process.argv.splice(2, 1)[0]);

async function main() {
  const npm = new (fromNpm("../lib/npm.js"))();
  await npm.load();
  const waiting = JSON.parse(readFileSync("releases.json", "utf8"));
  const found = {};
  const work = async () => {
    for (let release; (release = waiting.pop()); ) {
      const manifest = await fromNpm("pacote").manifest(release, npm.flatOptions);
      const { _integrity: integrity, os, cpu, libc } = manifest;
      found[release] = { integrity, os, cpu, libc };
    }
  };
  await Promise.all(Array.from({ length: 12 }, work));
  writeFileSync("releases.json", JSON.stringify(found));
}

main().then(
  () => process.exit(0),
  (error) => {
    console.error(`code ${error.code}: ${error.message}`);
    process.exit(1);
  },
);
