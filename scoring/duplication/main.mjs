// Finds the clones among the files of /workspace. Prints each as two [name, first, last line].

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { basename } from "node:path";

const { runJscpd } = createRequire("/opt/scorer-tools/")("jscpd");

const options = [
  "--min-tokens=50",
  "--min-lines=5",
  "--mode=mild",
  "--max-size=1000mb",
  "--no-gitignore",
  "--workers=1",
  "--reporters=json",
  "--output=/tmp/report",
  "--silent",
];
const ended = runJscpd([...options, "/workspace"], { encoding: "utf8" });
if (ended.error) throw ended.error;
if (ended.status !== 0) {
  throw new Error(`jscpd ended with ${ended.status ?? ended.signal}: ${ended.stderr}`);
}

const { duplicates } = JSON.parse(readFileSync("/tmp/report/jscpd-report.json", "utf8"));
const block = ({ name, start, end }) => [basename(name), start, end];
const clones = duplicates.map((clone) => [block(clone.firstFile), block(clone.secondFile)]);
process.stdout.write(JSON.stringify(clones));
