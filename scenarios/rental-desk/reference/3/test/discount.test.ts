import assert from "node:assert/strict";
import { test } from "node:test";
import { createDesk } from "../src/index.ts";

const may = (day: number, hour = 10) => new Date(Date.UTC(2027, 4, day, hour)).toISOString();
const rental = (start: string, end: string) => ({ itemId: "bike", customer: "Guest", start, end });

function open() {
  const desk = createDesk();
  desk.addItem({ id: "bike", name: "City bike", dayRate: 1501 });
  return desk;
}

test("takes 15% off from three days, rounding down", () => {
  assert.equal(open().quote(rental(may(1), may(4))), 3827);
});

test("extends at the booked rate, up to the next booking", () => {
  const desk = open();
  const { id } = desk.book(rental(may(1), may(2)));
  desk.book(rental(may(4), may(5)));
  desk.setDayRate("bike", 2000);
  assert.equal(desk.extend(id, may(4)).price, 3827);
  assert.throws(() => desk.extend(id, may(5)), /is taken/);
});
