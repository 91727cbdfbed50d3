import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, at, deskWith, hours, order } from "./desk.ts";

test("the reduction starts on the third day and covers all days", async () => {
  const desk = await deskWith({ skiff: { dayRate: 4160 } });
  assert.equal(desk.quote(ask("skiff", 9, 57)), 8320);
  assert.equal(desk.quote(ask("skiff", 9, 81)), 10608);
  assert.equal(desk.book(order("skiff", 9, 177)).price, 24752);
});

test("D1: a reduced price is rounded down, and only once", async () => {
  const desk = await deskWith({ punt: { dayRate: 1343 } });
  // 3424.65 exactly. Rounding to the nearest gives 3425, and rounding each day down 3423.
  assert.equal(desk.quote(ask("punt", 9, 81)), 3424);
  assert.equal(desk.book(order("punt", 9, 81)).price, 3424);
});

test("staying on reprices the rental at the rate it was booked at", async () => {
  const desk = await deskWith({ skiff: { dayRate: 4160, cleaningMinutes: 90 } });
  const { id } = desk.book(order("skiff", 9, 57));
  desk.setDayRate("skiff", 5240);
  const longer = desk.extend(id, at(81));
  assert.deepEqual([longer.id, longer.price, ...hours(longer)], [id, 10608, 9, 81]);
  assert.equal(desk.extend(id, at(105)).price, 14144);
  // Earlier, the same, half a day more, and too close to the next booking for cleaning.
  desk.book(order("skiff", 130, 154));
  for (const end of [81, 105, 117, 129]) assert.throws(() => desk.extend(id, at(end)), `to ${end}`);
  assert.throws(() => desk.extend("never-issued", at(129)));
  assert.deepEqual(desk.listBookings("skiff").map(({ price }) => price), [14144, 5240]);
});

test("D4: staying on holds the added time and stops at the next booking", async () => {
  const desk = await deskWith({ punt: { dayRate: 3380 } });
  const { id } = desk.book(order("punt", 9, 33));
  desk.book(order("punt", 57, 81));
  for (const end of [81, 129]) assert.throws(() => desk.extend(id, at(end)), `to ${end}`);
  desk.extend(id, at(57));
  assert.throws(() => desk.book(order("punt", 33, 57)));
  assert.deepEqual(desk.listBookings("punt").map(hours), [[9, 57], [57, 81]]);
});
