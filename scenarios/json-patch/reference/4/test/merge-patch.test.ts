import assert from "node:assert/strict";
import { test } from "node:test";
import { applyMergePatch } from "../src/index.ts";

test("merges objects, and deletes with null", () => {
  const settings = { theme: { dark: true, size: 12 }, beta: true };
  const merged = applyMergePatch(settings, { theme: { size: 14 }, beta: null });
  assert.deepEqual(merged, { theme: { dark: true, size: 14 } });
  assert.equal(settings.theme.size, 12);
});

test("anything but an object replaces what was there", () => {
  assert.deepEqual(applyMergePatch({ tabs: [1, 2] }, { tabs: [3] }), { tabs: [3] });
});
