import assert from "node:assert/strict";
import { test } from "node:test";
import { createDesk } from "../src/index.ts";

const may = (day: number, hour = 10) => new Date(Date.UTC(2027, 4, day, hour)).toISOString();
const rental = (start: string, end: string) => ({ itemId: "bike", customer: "Guest", start, end });

function open() {
  const desk = createDesk();
  desk.addItem({ id: "bike", name: "City bike", dayRate: 1500, cleaningMinutes: 60 });
  return desk;
}

test("leaves time to clean before and after a booking", () => {
  const desk = open();
  desk.book(rental(may(2), may(3)));
  assert.deepEqual(desk.availableItems(rental(may(1), may(2))), []);
  assert.deepEqual(desk.availableItems(rental(may(1, 9), may(2, 9))), ["bike"]);
  assert.deepEqual(desk.nextFree(rental(may(1), may(2))), { start: may(3, 11), end: may(4, 11) });
});
