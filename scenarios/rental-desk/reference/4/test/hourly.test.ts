import assert from "node:assert/strict";
import { test } from "node:test";
import { createDesk } from "../src/index.ts";

const may = (day: number, hour = 10) => new Date(Date.UTC(2027, 4, day, hour)).toISOString();
const rental = (start: string, end: string) => ({ itemId: "bike", customer: "Guest", start, end });

function open() {
  const desk = createDesk();
  desk.addItem({ id: "bike", name: "City bike", dayRate: 1500, hourRate: 400 });
  return desk;
}

test("charges spare hours, but never more than a longer rental", () => {
  const ends = [may(1, 12), may(1, 15), may(2, 11), may(3, 13)];
  const prices = ends.map((end) => open().quote(rental(may(1), end)));
  assert.deepEqual(prices, [800, 1500, 1900, 3825]);
});

test("offers by the hour only what has an hour rate", () => {
  const desk = open();
  desk.addItem({ id: "raft", name: "Raft", dayRate: 900 });
  assert.deepEqual(desk.availableItems(rental(may(1), may(1, 12))), ["bike"]);
});
