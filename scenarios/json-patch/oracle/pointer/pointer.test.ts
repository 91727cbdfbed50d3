import assert from "node:assert/strict";
import { test } from "node:test";
import { assertSameJson, frozen } from "./data.ts";

const load = () => import("/workspace/src/index.ts");

async function finds(document: unknown, expected: Record<string, unknown>) {
  const { resolvePointer } = await load();
  for (const [pointer, value] of Object.entries(expected)) {
    assertSameJson(resolvePointer(frozen(document), pointer), value);
  }
}

async function refuses(document: unknown, pointers: string[]) {
  const { resolvePointer } = await load();
  // Code that is missing, or that always throws, has refused nothing.
  assert.equal(resolvePointer({ pier: 4 }, "/pier"), 4);
  for (const pointer of pointers) {
    assert.throws(() => resolvePointer(frozen(document), pointer), `${pointer} was accepted`);
  }
}

const ferry = { name: "Petrel", decks: [{ seats: 120 }, { seats: 45, bar: ["tea", "soup"] }] };

test("the empty pointer gives the root, of whatever type", async () => {
  for (const root of [ferry, ["aft"], "bow", 0, null]) await finds(root, { "": root });
});

test("walks down through objects and arrays", () =>
  finds(ferry, { "/name": "Petrel", "/decks/0": { seats: 120 }, "/decks/1/bar/1": "soup" }));

test("null, false, zero and empty text are values like any other", () =>
  finds(
    { cargo: null, late: false, fares: [0, ""] },
    { "/cargo": null, "/late": false, "/fares/0": 0, "/fares/1": "" },
  ));

test("an empty token names the member with the empty name", () =>
  finds({ "": { "": 7 }, dock: { "": 8 } }, { "/": { "": 7 }, "//": 7, "/dock/": 8 }));

test("decodes each escape once", () =>
  finds(
    { "km/h/day": 1, "~ebb~": 2, "~1": 3, "/": 4, "~0": 5, "~/": 6 },
    { "/km~1h~1day": 1, "/~0ebb~0": 2, "/~01": 3, "/~1": 4, "/~00": 5, "/~0~1": 6 },
  ));

test("takes every other character literally", () =>
  finds(
    { "50%25": 1, "50%": 2, " quay ": 3, Tromsø: 4, "007": 5, "-": 6, "a.b": 7 },
    { "/50%25": 1, "/50%": 2, "/ quay ": 3, "/Tromsø": 4, "/007": 5, "/-": 6, "/a.b": 7 },
  ));

test("refuses a pointer without its leading slash", () => refuses(ferry, ["name", "xname", " "]));

test("refuses a tilde that starts no escape", () =>
  refuses({ "ebb~": 1, "~2": 2, "~tide": 3 }, ["/ebb~", "/~2", "/~tide"]));

test("refuses a missing member and a position past the end", () =>
  refuses(ferry, ["/flag", "/flag/red", "/decks/2", "/decks/-"]));

test("refuses an index that is not plain decimal", () =>
  refuses(
    ["fore", "aft"],
    ["/01", "/00", "/-1", "/+1", "/1.0", "/1e0", "/0x1", "/ 1", "/1a", "/1\n", "/"],
  ));

test("refuses to look inside a scalar", () =>
  refuses({ name: "Petrel", crew: 9, cargo: null }, ["/name/0", "/crew/0", "/cargo/0"]));

test("sees the data's members and none that JavaScript adds", async () => {
  await refuses(ferry, ["/toString", "/constructor", "/__proto__", "/decks/length"]);
  const odd = JSON.parse('{"__proto__": {"knots": 18}, "hasOwnProperty": 2, "length": 61}');
  await finds(odd, { "/__proto__/knots": 18, "/hasOwnProperty": 2, "/length": 61 });
});
