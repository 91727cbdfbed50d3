// Lints the files of /workspace that standard input lists. Prints {name: {findings, complexities}}.

import { readFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import config, { require } from "./config.mjs";

const COMPLEXITY = /has a complexity of (\d+)\. Maximum allowed is 0\.$/;
const NO_FUNCTION = /^Class (field initializer|static block) /;

// Linter, unlike the ESLint class, looks for no configuration and no list of files to ignore.
const linter = new (require("eslint").Linter)({ cwd: "/workspace" });

function verify(name) {
  const filename = `/workspace/${name}`;
  const options = { filename, allowInlineConfig: false };
  try {
    return linter.verify(readFileSync(filename, "utf8"), config, options);
  } catch (error) {
    // Code nested deeper than the stack goes may overflow in a rule as well as in the parser.
    if (error instanceof RangeError && /call stack/.test(error.message)) return [{ fatal: true }];
    throw error;
  }
}

function read(name) {
  const findings = [];
  const complexities = [];
  for (const { fatal, ruleId, line, message } of verify(name)) {
    if (fatal) return { findings: [[line || 1, "parse-error"]], complexities: [] };
    if (!ruleId) throw new Error(message);
    if (ruleId !== "complexity") findings.push([line, ruleId]);
    else if (!NO_FUNCTION.test(message)) complexities.push(Number(message.match(COMPLEXITY)[1]));
  }
  return { findings, complexities };
}

const names = await json(process.stdin);
process.stdout.write(JSON.stringify(Object.fromEntries(names.map((name) => [name, read(name)]))));
