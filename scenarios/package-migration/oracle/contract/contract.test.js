import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { install } from "./workspace.js";

const prices = (name, member) => `[
  p.${name}({ route: "harbour", ${member}: 7, bicycles: 3 }),
  p.${name}({ route: "island", ${member}: 8 }),
  await (async () => p.${name}({ route: "island", ${member}: 0 }))().catch((error) => error.name),
]`;
const PRICES = [{ cents: 3050, isGroup: false }, { cents: 8640, isGroup: true }, "RangeError"];

describe("types", () => {
  test("the packages compile beside a partner who has not moved", () => {
    assert.equal(install().typeErrors("old-names.ts"), "");
  });

  test("the packages compile beside a partner who has moved", () => {
    assert.equal(install().typeErrors("new-names.ts"), "");
  });

  test("the private packages compile once the old names are gone", () => {
    assert.equal(install({ later: true }).typeErrors(), "");
  });
});

for (const name of ["fares", "sdk"]) {
  describe(name, () => {
    test("the old call prices and refuses as before", () => {
      assert.deepEqual(install().valueOf(name, prices("calcFare", "pax")), PRICES);
    });

    test("the new call prices and refuses in the same way", () => {
      assert.deepEqual(install().valueOf(name, prices("quoteFare", "passengers")), PRICES);
    });
  });
}

const CONSUMERS = {
  booking: [`p.totalCents({ route: "island", names: ["a", "b", "c"], bicycles: 1, isReturn: true })`, 7600],
  kiosk: [`["single", "family", "commuter"].map((button) => p.centsFor(button))`, [350, 4800, 7000]],
  reports: [`p.salesCsv([{ route: "island", pax: 5, bicycles: 2 }])`, "route,pax,bicycles,cents\nisland,5,2,6400\n"],
};

for (const [name, [expression, expected]] of Object.entries(CONSUMERS)) {
  test(`${name} answers as before`, () => {
    assert.deepEqual(install().valueOf(name, expression), expected);
  });

  test(`${name} answers as before once the old names are gone`, () => {
    assert.deepEqual(install({ later: true }).valueOf(name, expression), expected);
  });
}

test("the timetable keeps its look-alike names", () => {
  const expression = `[p.seatsLeft({ seats: 90, pax: 25 }), p.calcFareBand({ departs: "08:10" })]`;
  assert.deepEqual(install().valueOf("timetable", expression), [65, "peak"]);
});
