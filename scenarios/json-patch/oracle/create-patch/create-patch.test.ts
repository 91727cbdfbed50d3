import assert from "node:assert/strict";
import { test } from "node:test";
import { apply, type Operation } from "./apply.ts";
import { assertSameJson, frozen } from "./data.ts";

const load = () => import("/workspace/src/index.ts");

const add = (path: string, value: unknown) => ({ op: "add", path, value });
const remove = (path: string) => ({ op: "remove", path });
const replace = (path: string, value: unknown) => ({ op: "replace", path, value });

/**
 * The shortest patch is no longer than `known`, so a patch within the prompt's bound is at most
 * twice as long as `known`. The tests therefore never ask for more than the prompt does.
 */
async function diffs(from: unknown, known: Operation[], to = apply(from, known)) {
  const { createPatch } = await load();
  const sent = JSON.stringify(createPatch(frozen(from), frozen(to)));
  assertSameJson(apply(from, JSON.parse(sent)), to);
  const limit = 2 * JSON.stringify(known).length;
  assert.ok(sent.length <= limit, `${sent.length} characters, over ${limit}: ${sent}`);
}

const list = <T>(length: number, make: (n: number) => T) =>
  Array.from({ length }, (_, n) => make(n));
const remark = (n: number) =>
  `Entry ${n}: ${"wind steady, sea slight, visibility good; ".repeat(5)}`;
const trip = (n: number) => ({ id: n, boat: `Tern ${n % 4}`, seats: [40, n], log: remark(n) });
const reversed = (object: object) => Object.fromEntries(Object.entries(object).reverse());

const depths = list(120, (n) => 1000 + 7 * n);
const trips = list(24, trip);
const port = { name: "Skarvik", open: true, log: remark(0), office: { floor: 2, log: remark(1) } };

test("equal values give an empty patch", async () => {
  for (const value of [port, trips, [], {}, "calm", 0, null]) await diffs(value, []);
});

test("reordered members give an empty patch", () =>
  diffs({ port, trips }, [], { trips: trips.map(reversed), port: reversed(port) }));

test("one scalar root becomes another", async () => {
  await diffs("calm", [replace("", "gale")]);
  await diffs(0, [replace("", false)]);
  await diffs(1, [replace("", "1")]);
});

test("the root changes its type", async () => {
  await diffs(port, [replace("", null)]);
  await diffs(null, [replace("", { lit: true })]);
  await diffs([], [replace("", {})]);
});

test("a member appears", () => diffs(port, [add("/cranes", { small: 2, large: [1] })]));

test("a member disappears", () => diffs(port, [remove("/office")]));

test("a member changes far down", () =>
  diffs({ coast: { north: { port, log: remark(2) } } }, [
    replace("/coast/north/port/office/floor", 3),
  ]));

test("several members change at different depths", () =>
  diffs(port, [remove("/name"), replace("/open", false), add("/office/bell", "brass")]));

test("null differs from absence", async () => {
  await diffs(port, [add("/pilot", null)]);
  await diffs({ ...port, pilot: null }, [remove("/pilot")]);
  await diffs(port, [replace("/office", null)]);
});

test("values that are only loosely equal differ", async () => {
  for (const [before, after] of [
    [0, false],
    ["", 0],
    [null, false],
    ["7", 7],
    [null, {}],
  ]) {
    await diffs({ ...port, toll: before }, [replace("/toll", after)]);
    await diffs([port, before], [replace("/1", after)]);
  }
});

test("an array differs from an object with the same keys", async () => {
  await diffs({ ...port, piers: ["east"] }, [replace("/piers", { 0: "east" })]);
  await diffs([port, {}], [replace("/1", [])]);
});

test("slashes and tildes in names are escaped", () =>
  diffs({ ...port, "km/h/day": 1, "~ebb~": { "~1": 2, log: remark(2) } }, [
    replace("/km~1h~1day", 3),
    remove("/~0ebb~0/~01"),
    add("/~0~1", 4),
  ]));

test("empty, numeric and hyphen names are ordinary members", () =>
  diffs({ ...port, "": { "": 1, "-": 2, "01": 3, log: remark(2) } }, [
    replace("//", 4),
    remove("//-"),
    replace("//01", 5),
  ]));

test("an element joins the end of a long array", () => diffs(depths, [add("/120", 5)]));

test("an element joins the front of a long array", () => diffs(depths, [add("/0", 5)]));

test("an element leaves the middle of a long array", () => diffs(depths, [remove("/41")]));

test("a run of elements leaves the end", () =>
  diffs(trips, [remove("/21"), remove("/21"), remove("/21")]));

test("a run of elements joins the middle", () =>
  diffs(depths, [add("/30", 1), add("/31", 2), add("/32", 3)]));

test("elements join and leave in places far apart", () =>
  diffs(depths, [remove("/3"), add("/40", 5), remove("/77"), add("/110", 6)]));

test("a window slides by one", () => diffs(depths, [remove("/0"), add("/119", 5)]));

test("two elements far apart trade places", () =>
  diffs(depths, [replace("/10", depths[100]), replace("/100", depths[10])]));

test("edits among many repeated elements", () =>
  diffs(
    list(90, (n) => ["ebb", "ebb", "flood"][n % 3]),
    [add("/7", "flood"), remove("/70")],
  ));

test("one field of one large element changes", () => diffs(trips, [replace("/11/boat", "Auk")]));

test("large elements shift while their members are reordered", () =>
  diffs(trips, [remove("/2")], trips.toSpliced(2, 1).map(reversed)));

test("an element leaves, and a distant one is edited", () =>
  diffs(trips, [remove("/1"), replace("/19/seats/0", 38)]));

test("an element leaves, and its neighbour is edited", () =>
  diffs(trips, [remove("/8"), replace("/8/boat", "Auk")]));

test("an array inside an array shifts", () =>
  diffs({ chart: list(4, (row) => list(40, (n) => 100 * row + n)) }, [add("/chart/2/1", -5)]));

test("an array that differs throughout is sent whole", async () => {
  await diffs({ ...port, depths }, [
    replace(
      "/depths",
      list(30, (n) => n),
    ),
  ]);
  await diffs({ ...port, depths }, [replace("/depths", [])]);
});

test("an object that differs throughout is sent whole", () => {
  const tolls = (base: number) => Object.fromEntries(list(30, (n) => [`q${n}`, base + n]));
  return diffs({ ...port, tolls: tolls(10) }, [replace("/tolls", tolls(50))]);
});

// Last, because code that gets this wrong may damage Object.prototype for the tests after it.
test("names that mean something to JavaScript are diffed like others", async () => {
  const added = [add("/__proto__", { knots: 18 }), add("/toString", 1)];
  const odd = apply(port, added);
  await diffs(port, added);
  await diffs(odd, [replace("/__proto__/knots", 21)]);
  await diffs(odd, [remove("/__proto__"), remove("/toString")]);
});
