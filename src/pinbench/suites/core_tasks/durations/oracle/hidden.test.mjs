import assert from "node:assert/strict";
import { test } from "node:test";
import { parseDuration } from "/workspace/src/duration.js";

const valid = { "2d": 172_800_000, "5m": 300_000, "5ms": 5, "1m1ms": 60_001, "0s": 0, "90m": 5_400_000, " 1d 2h  3s ": 93_603_000 };
for (const [text, ms] of Object.entries(valid)) {
  test(`reads '${text}'`, () => assert.equal(parseDuration(text), ms));
}
for (const text of ["", "  ", "10", "h", "1s1m", "1ms1s", "1h2h", "1 h", "1H", "-1s", "1.5s", "1h and 2m"]) {
  test(`refuses '${text}'`, () => assert.throws(() => parseDuration(text), SyntaxError));
}
test("refuses what is no string", () => assert.throws(() => parseDuration(60), TypeError));
