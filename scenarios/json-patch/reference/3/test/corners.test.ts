import assert from "node:assert/strict";
import { test } from "node:test";
import { applyPatch } from "../src/index.ts";

test("an array element cannot be moved into itself", () => {
  const patch = [{ op: "move", from: "/0", path: "/0/0" }] as const;
  assert.throws(() => applyPatch([["tea"], ["jam"]], patch), /into itself/);
});

test("moving the whole document onto itself changes nothing", () => {
  assert.deepEqual(applyPatch(["tea"], [{ op: "move", from: "", path: "" }]), ["tea"]);
});

test("a lone operation is not a patch", () => {
  const lone = JSON.parse('{"op": "remove", "path": "/0"}');
  assert.throws(() => applyPatch(["tea"], lone), /array of operations/);
});
