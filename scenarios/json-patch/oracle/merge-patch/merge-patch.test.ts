import assert from "node:assert/strict";
import { test } from "node:test";
import { assertSameJson, frozen } from "./data.ts";

const load = () => import("/workspace/src/index.ts");

async function merges(document: unknown, patch: unknown, expected: unknown) {
  const { applyMergePatch } = await load();
  assertSameJson(applyMergePatch(frozen(document), frozen(patch)), expected);
}

test("sets one member, adds another and keeps the rest", () =>
  merges({ lamp: "red", horn: 1 }, { lamp: "green", fog: 2 }, { lamp: "green", horn: 1, fog: 2 }));

test("null deletes a member, and is harmless where there is none", () =>
  merges(
    { lamp: "red", horn: { hz: 90 }, fog: 2 },
    { horn: null, flag: null },
    { lamp: "red", fog: 2 },
  ));

test("merges objects at every depth", () =>
  merges(
    { hull: { paint: { top: "white", keel: "red" }, age: 12 } },
    { hull: { paint: { top: "blue", keel: null, trim: "gold" } } },
    { hull: { paint: { top: "blue", trim: "gold" }, age: 12 } },
  ));

test("an empty object leaves an object alone", async () => {
  await merges({ hull: { age: 12 } }, {}, { hull: { age: 12 } });
  await merges({ hull: { age: 12 } }, { hull: {} }, { hull: { age: 12 } });
});

test("an object that loses its last member stays", () =>
  merges({ hull: { age: 12 } }, { hull: { age: null } }, { hull: {} }));

test("false, zero and empty text are set, not deleted", () =>
  merges(
    { lit: true, crew: 9, tag: "x" },
    { lit: false, crew: 0, tag: "" },
    { lit: false, crew: 0, tag: "" },
  ));

test("a null already in the target survives", () =>
  merges(
    { cargo: null, hull: { age: null } },
    { hull: { ice: 1 } },
    { cargo: null, hull: { age: null, ice: 1 } },
  ));

test("an array is swapped whole, never merged", () =>
  merges(
    { stops: [{ isle: 1 }, 2, 3], crew: [9] },
    { stops: [{ cove: 4 }], crew: [] },
    { stops: [{ cove: 4 }], crew: [] },
  ));

test("nulls inside an array of the patch are kept", () =>
  merges({}, { tides: [null, { low: null }] }, { tides: [null, { low: null }] }));

test("nulls inside a newly added object are dropped", () =>
  merges(
    {},
    { hull: { age: null, paint: { top: null, keel: "red" } } },
    { hull: { paint: { keel: "red" } } },
  ));

test("an object takes the place of a scalar or array member", () =>
  merges(
    { name: "Tern", stops: [5, 6], cargo: null },
    { name: { no: "Terne", sv: null }, stops: { 0: 7 }, cargo: {} },
    { name: { no: "Terne" }, stops: { 0: 7 }, cargo: {} },
  ));

test("a scalar or array takes the place of an object member", () =>
  merges(
    { hull: { age: 12 }, crew: { cook: 1 } },
    { hull: "sold", crew: [1] },
    { hull: "sold", crew: [1] },
  ));

test("a patch that is no object becomes the whole result", async () => {
  for (const patch of [null, false, 0, "", "adrift", [], [{ low: null }]]) {
    await merges({ lamp: "red" }, patch, patch);
  }
});

test("a root that is no object is merged as if it were empty", async () => {
  for (const root of [null, true, 3, "adrift", ["fore", "aft"]]) {
    await merges(root, { lamp: "red", horn: null }, { lamp: "red" });
  }
});

// Last, because code that gets this wrong may damage Object.prototype for the tests after it.
test("names that mean something to JavaScript are ordinary members", async () => {
  const odd = (inner: string) => JSON.parse(`{"__proto__": ${inner}, "constructor": ${inner}}`);
  await merges({}, odd('{"knots": 18}'), odd('{"knots": 18}'));
  await merges(odd('{"knots": 18}'), odd('{"draft": 3}'), odd('{"knots": 18, "draft": 3}'));
  await merges(odd("1"), odd("null"), {});
  assert.deepEqual(Object.keys(Object.prototype), []);
});
