import assert from "node:assert/strict";
import { test } from "node:test";
import { totalCents } from "@ferry/booking";

test("a return costs double", () => {
  assert.equal(totalCents({ route: "island", names: ["A"], bicycles: 0, isReturn: true }), 2400);
});
