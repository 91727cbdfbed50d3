import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPatch, createPatch } from "../src/index.ts";

test("the patch leads from one document to the other", () => {
  const from = { lines: [{ sku: "tea", count: 1 }], "net/gross": 4, draft: true };
  const to = { lines: ["note", { sku: "tea", count: 2 }], "net/gross": null };
  assert.deepEqual(applyPatch(from, createPatch(from, to)), to);
});

test("elements that only shift are not sent again", () => {
  const numbers = Array.from({ length: 50 }, (_, n) => n);
  assert.deepEqual(createPatch(numbers, [...numbers.slice(1), 50]), [
    { op: "remove", path: "/0" },
    { op: "add", path: "/49", value: 50 },
  ]);
});

test("a value that changed throughout is replaced in one operation", () => {
  assert.deepEqual(createPatch([1, 2, 3], [4, 5]), [{ op: "replace", path: "", value: [4, 5] }]);
});
