import assert from "node:assert/strict";
import { test } from "node:test";
import { retry } from "../src/retry.js";

test("a second attempt", async () => {
  const work = (attempt) => (attempt < 2 ? Promise.reject(new Error("busy")) : "done");
  assert.equal(await retry(work, { delay: 1 }), "done");
});
