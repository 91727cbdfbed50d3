import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPatch } from "../src/index.ts";

test("applies operations in order", () => {
  const result = applyPatch({ lines: ["tea"], draft: true }, [
    { op: "add", path: "/lines/-", value: "jam" },
    { op: "copy", from: "/lines", path: "/packed" },
    { op: "move", from: "/lines/0", path: "/gift" },
    { op: "replace", path: "/packed/1", value: "oats" },
    { op: "test", path: "/draft", value: true },
    { op: "remove", path: "/draft" },
  ]);
  assert.deepEqual(result, { lines: ["jam"], packed: ["tea", "oats"], gift: "tea" });
});

test("a failed patch leaves the document as it was", () => {
  const order = { lines: ["tea"] };
  const removal = { op: "remove", path: "/lines/0" } as const;
  assert.throws(() => applyPatch(order, [removal, removal]), /no position/);
  assert.deepEqual(order, { lines: ["tea"] });
});
