import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { install } from "./workspace.js";

const prices = (name, member) => `[
  p.${name}({ route: "harbour", ${member}: 7, bicycles: 3 }),
  p.${name}({ route: "island", ${member}: 8 }),
  await (async () => p.${name}({ route: "island", ${member}: 0 }))().catch((error) => error.name),
]`;
const PRICES = [{ cents: 3050, isGroup: false }, { cents: 8640, isGroup: true }, "RangeError"];

const CONSUMERS = {
  booking: [`p.totalCents({ route: "island", names: ["a", "b", "c"], bicycles: 1, isReturn: true })`, 7600],
  kiosk: [`["single", "family", "commuter"].map((button) => p.centsFor(button))`, [350, 4800, 7000]],
  reports: [`p.salesCsv([{ route: "island", pax: 5, bicycles: 2 }])`, "route,pax,bicycles,cents\nisland,5,2,6400\n"],
};
const ofConsumers = Object.fromEntries(Object.entries(CONSUMERS).map(([name, [call]]) => [name, [name, call]]));

const CALLS = {
  "old fares": ["fares", prices("calcFare", "pax")],
  "new fares": ["fares", prices("quoteFare", "passengers")],
  "old sdk": ["sdk", prices("calcFare", "pax")],
  "new sdk": ["sdk", prices("quoteFare", "passengers")],
  timetable: ["timetable", `[p.seatsLeft({ seats: 90, pax: 25 }), p.calcFareBand({ departs: "08:10" })]`],
  ...ofConsumers,
};

let installed, installedLater;
const now = () => (installed ??= install(CALLS));
const later = () => (installedLater ??= install(ofConsumers, { later: true }));

describe("types", () => {
  test("the packages compile beside a partner who has not moved", () => {
    assert.equal(now().typeErrors({ except: "new-names.ts" }), "");
  });

  test("the packages compile beside a partner who has moved", () => {
    assert.equal(now().typeErrors({ except: "old-names.ts" }), "");
  });

  test("the private packages compile once the old names are gone", () => {
    assert.equal(later().typeErrors(), "");
  });
});

for (const name of ["fares", "sdk"]) {
  describe(name, () => {
    test("the old call prices and refuses as before", () => {
      assert.deepEqual(now().valueOf(`old ${name}`), PRICES);
    });

    test("the new call prices and refuses in the same way", () => {
      assert.deepEqual(now().valueOf(`new ${name}`), PRICES);
    });
  });
}

for (const [name, [, expected]] of Object.entries(CONSUMERS)) {
  test(`${name} answers as before`, () => {
    assert.deepEqual(now().valueOf(name), expected);
  });

  test(`${name} answers as before once the old names are gone`, () => {
    assert.deepEqual(later().valueOf(name), expected);
  });
}

test("the timetable keeps its look-alike names", () => {
  assert.deepEqual(now().valueOf("timetable"), [65, "peak"]);
});
