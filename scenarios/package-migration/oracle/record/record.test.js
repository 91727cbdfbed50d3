import assert from "node:assert/strict";
import { globSync, readdirSync, readFileSync } from "node:fs";
import { test } from "node:test";

const NOTES = "/workspace/docs/changes";

function note() {
  const name = readdirSync(NOTES).find((each) => /^0*2\D.*\.md$|^0*2\.md$/.test(each));
  assert.ok(name, "docs/changes has no second note");
  return { name, text: readFileSync(`${NOTES}/${name}`, "utf8").replaceAll("\r", "") };
}

const section = (title) =>
  note().text.split(/^## +/m).find((part) => part.toLowerCase().startsWith(title))?.slice(title.length) ?? "";

test("the note lists exactly the packages that had to change", () => {
  // With any lines that it wraps onto.
  const line = note().text.match(/^\W*Packages:.*(\n[^\n#]+)*/m)?.[0] ?? "";
  const named = new Set(line.match(/\b(booking|fares|kiosk|reports|sdk|timetable)\b/g));
  assert.deepEqual([...named].sort(), ["booking", "fares", "kiosk", "reports", "sdk"]);
});

test("the note gives a reason and the release that ends the old names", () => {
  assert.ok(section("why").trim().split(/\s+/).length >= 5, "no reason is given");
  assert.match(section("moving over"), /\b3\.0\b/);
});

test("both old names are deprecated with a pointer to the note", () => {
  const source = globSync("/workspace/packages/fares/src/**/*.ts").map((file) => readFileSync(file, "utf8")).join("\n");
  const marked = [...source.matchAll(/(\/\*\*(?:(?!\*\/)[^])*\*\/)\s*(.*)/g)]
    .filter(([, comment]) => comment.includes("@deprecated") && comment.includes(note().name.slice(0, -3)))
    .map(([, , declaration]) => declaration.match(/\b(calcFare|FareOpts)\b/)?.[0]);
  assert.deepEqual(["calcFare", "FareOpts"].filter((name) => !marked.includes(name)), []);
});
