import assert from "node:assert/strict";
import { test } from "node:test";
import { resolvePointer } from "../src/index.ts";

const order = { lines: [{ sku: "tea" }], "net/gross": null };

test("finds nested and escaped members", () => {
  assert.equal(resolvePointer(order, "/lines/0/sku"), "tea");
  assert.equal(resolvePointer(order, "/net~1gross"), null);
});

test("throws on a malformed pointer", () => {
  assert.throws(() => resolvePointer(order, "lines"), /not a JSON Pointer/);
});

test("throws where there is no value", () => {
  assert.throws(() => resolvePointer(order, "/lines/1"), /no position/);
  assert.throws(() => resolvePointer(order, "/valueOf"), /no member/);
});
