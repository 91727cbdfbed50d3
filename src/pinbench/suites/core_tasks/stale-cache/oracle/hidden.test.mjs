import assert from "node:assert/strict";
import { test } from "node:test";
import { Cache } from "/workspace/src/cache.js";

function filled() {
  const clock = { time: 0 };
  const cache = new Cache({ capacity: 2, lifetime: 100, now: () => clock.time });
  cache.set("a", 1);
  clock.time = 10;
  cache.set("b", 2);
  return { cache, clock, read: (...keys) => keys.map((key) => cache.get(key)) };
}

test("an entry that was read outlives one that was not", () => {
  const { cache, read } = filled();
  read("a");
  cache.set("c", 3);
  assert.deepEqual(read("a", "b", "c"), [1, undefined, 3]);
});
test("setting a key again drops no other", () => {
  const { cache, read } = filled();
  cache.set("b", 4);
  assert.deepEqual(read("a", "b"), [1, 4]);
});
test("setting a key again is a use", () => {
  const { cache, read } = filled();
  cache.set("a", 4);
  cache.set("c", 3);
  assert.deepEqual(read("a", "b"), [4, undefined]);
});
test("reading does not lengthen a life, which ends on the dot", () => {
  const { clock, read } = filled();
  clock.time = 99;
  assert.deepEqual(read("a"), [1]);
  clock.time = 100;
  assert.deepEqual(read("a"), [undefined]);
});
test("an expired entry goes before a live one", () => {
  const { cache, clock, read } = filled();
  read("a");
  clock.time = 105;
  cache.set("c", 3);
  assert.deepEqual(read("b", "c"), [2, 3]);
});
test("the size leaves out expired entries", () => {
  const { cache, clock } = filled();
  clock.time = 105;
  assert.equal(cache.size, 1);
});
test("zero is a value", () => {
  const { cache } = filled();
  cache.set("a", 0);
  assert.equal(cache.get("a"), 0);
});
