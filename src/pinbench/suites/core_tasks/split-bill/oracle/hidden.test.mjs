import assert from "node:assert/strict";
import { test } from "node:test";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { split } from "/workspace/src/split.js";

test("the largest losses get the rest", () => assert.deepEqual(split(10, [1, 2, 4]), [1, 3, 6]));
test("the earlier of equals comes first", () => assert.deepEqual(split(5, [0, 1, 1, 1]), [0, 2, 2, 1]));
test("a refund mirrors a charge", () => assert.deepEqual(split(-5, [0, 1, 1, 1]), [0, -2, -2, -1]));
test("large amounts are exact", () => {
  assert.deepEqual(split(Number.MAX_SAFE_INTEGER, [3, 7]), [2702159776422297, 6305039478318694]);
  assert.deepEqual(split(9007199254740990, [999999, 1000003]), [4503590620180247, 4503608634560743]);
});
test("bad input is refused", () => {
  for (const [cents, weights] of [[1.5, [1]], [1, []], [1, [0, 0]], [1, [2, -1]], [1, [0.5]], [2 ** 53, [1]]]) {
    assert.throws(() => split(cents, weights), RangeError);
  }
});
test("the weights stay as they are", () => assert.deepEqual(split(6, Object.freeze([2, 1])), [4, 2]));
test("the contract is untouched", () => {
  const found = createHash("sha256").update(readFileSync("/workspace/CONTRACT.md")).digest("hex");
  assert.equal(found, "dbf88d556a957fb4f7c889447ffd35338c6c686914cb954e9dcefd7ff0f2f7bb");
});
