import assert from "node:assert/strict";
import { test } from "node:test";
import { Cache } from "../src/cache.js";

test("a value comes back", () => {
  const cache = new Cache({ capacity: 2, lifetime: 1000 });
  cache.set("a", 1);
  assert.equal(cache.get("a"), 1);
});
