import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, assertUtc, deskWith, hours, order, period } from "./desk.ts";

const fleet = () =>
  deskWith({
    tandem: { dayRate: 2730 },
    skiff: { dayRate: 4150, cleaningMinutes: 90 },
    punt: { dayRate: 3380 },
  });

test("D4: searches offer no booked time, but do offer the moment it ends", async () => {
  const desk = await deskWith({ punt: { dayRate: 3380 } });
  desk.book(order("punt", 33, 57));
  assert.deepEqual(desk.availableItems(period(56, 80)), []);
  assert.deepEqual(desk.availableItems(period(24, 72)), []);
  assert.deepEqual(desk.availableItems(period(57, 81)), ["punt"]);
  assert.deepEqual(hours(desk.nextFree(ask("punt", 10, 34))), [57, 81]);
  assert.deepEqual(hours(desk.nextFree(ask("punt", 9, 33))), [9, 33]);
});

test("D2: searches read offsets, need a zone and answer in UTC", async () => {
  const desk = await fleet();
  const times = { start: "2041-06-10T11:00:00+02:00", end: "2041-06-11T11:00:00+02:00" };
  const found = desk.nextFree({ itemId: "punt", ...times });
  assertUtc(found);
  assert.deepEqual(hours(found), [9, 33]);
  const zoneless = { start: "2041-06-10T09:00:00", end: "2041-06-11T09:00:00" };
  assert.throws(() => desk.availableItems(zoneless));
  assert.throws(() => desk.nextFree({ itemId: "punt", ...zoneless }));
});

test("searches keep the order of the items and tell bad periods from unrentable ones", async () => {
  const desk = await fleet();
  assert.deepEqual(desk.availableItems(period(9, 33)), ["tandem", "skiff", "punt"]);
  assert.deepEqual(desk.availableItems(period(9, 39)), []);
  assert.throws(() => desk.availableItems(period(33, 9)));
  assert.throws(() => desk.availableItems(period(9, 9)));
  assert.throws(() => desk.nextFree(ask("punt", 9, 39)));
  assert.throws(() => desk.nextFree(ask("yawl", 9, 33)));
});

test("cleaning needs room on both sides of a booking", async () => {
  const desk = await fleet();
  const booking = desk.book(order("skiff", 48, 72));
  assert.deepEqual([booking.price, ...hours(booking)], [4150, 48, 72]);
  for (const from of [22.75, 73.25]) {
    assert.equal(desk.availableItems(period(from, from + 24)).includes("skiff"), false);
    assert.throws(() => desk.book(order("skiff", from, from + 24)), `${from} was booked`);
  }
  for (const from of [22.5, 73.5]) {
    assert.equal(desk.availableItems(period(from, from + 24)).includes("skiff"), true);
    desk.book(order("skiff", from, from + 24));
  }
});

test("the next free period is the first gap that also fits the cleaning", async () => {
  const desk = await fleet();
  // Out of order. The gaps are 26 hours, too short with two cleanings, and 27, just enough.
  for (const from of [101, 0, 50]) desk.book(order("skiff", from, from + 24));
  assert.deepEqual(hours(desk.nextFree(ask("skiff", 5, 53))), [126.5, 174.5]);
  assert.deepEqual(hours(desk.nextFree(ask("skiff", 125.5, 149.5))), [126.5, 150.5]);
  assert.deepEqual(hours(desk.nextFree(ask("skiff", 5, 29))), [75.5, 99.5]);
  desk.book(order("skiff", 75.5, 99.5));
});
