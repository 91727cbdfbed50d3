import assert from "node:assert/strict";
import { test } from "node:test";
import { createDesk } from "../src/index.ts";

const may = (day: number, hour = 10) => new Date(Date.UTC(2027, 4, day, hour)).toISOString();
const rental = (start: string, end: string) => ({ itemId: "bike", customer: "Guest", start, end });

function open() {
  const desk = createDesk();
  desk.addItem({ id: "bike", name: "City bike", dayRate: 1500 });
  return desk;
}

test("books by the day and answers in UTC", () => {
  const booking = open().book(rental("2027-05-01T12:00:00+02:00", may(3)));
  assert.deepEqual([booking.start, booking.price], [may(1), 3000]);
});

test("refuses an overlap, an odd length and a fractional rate", () => {
  const desk = open();
  desk.book(rental(may(1), may(3)));
  assert.throws(() => desk.book(rental(may(2), may(4))), /is taken/);
  assert.throws(() => desk.book(rental(may(5), may(5, 12))), /not rented for 2 hours/);
  assert.throws(() => desk.setDayRate("bike", 15.5), /whole number of cents/);
});
