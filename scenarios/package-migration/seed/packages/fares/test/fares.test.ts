import assert from "node:assert/strict";
import { test } from "node:test";
import { calcFare } from "@ferry/fares";

test("seats and bicycles add up", () => {
  assert.deepEqual(calcFare({ route: "harbour", pax: 2, bicycles: 1 }), { cents: 900, isGroup: false });
});
