import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, at, deskWith, hours, order, period } from "./desk.ts";

const fleet = () =>
  deskWith({
    skiff: { dayRate: 4160, hourRate: 740 },
    punt: { dayRate: 3380 },
    pedalo: { dayRate: 5200, hourRate: 960, cleaningMinutes: 45 },
  });

test("D3: an hour rate opens an item to rentals shorter than a day", async () => {
  const desk = await fleet();
  assert.equal(desk.quote(ask("skiff", 14, 15)), 740);
  const booking = desk.book(order("skiff", 14.25, 17.25));
  assert.deepEqual([booking.price, ...hours(booking)], [2220, 14.25, 17.25]);
});

test("D3: the other items still go out by the day", async () => {
  const desk = await fleet();
  for (const to of [12, 36]) {
    desk.quote(ask("skiff", 9, to));
    assert.throws(() => desk.quote(ask("punt", 9, to)));
    assert.throws(() => desk.book(order("punt", 9, to)));
  }
  assert.equal(desk.book(order("punt", 9, 33)).price, 3380);
});

test("part of an hour is neither quoted nor booked", async () => {
  const desk = await fleet();
  for (const length of [-2, 0, 0.5, 1.5, 24.25]) {
    assert.throws(() => desk.quote(ask("skiff", 9, 9 + length)), `${length} h were quoted`);
    assert.throws(() => desk.book(order("skiff", 9, 9 + length)), `${length} h were booked`);
  }
  desk.book(order("skiff", 9, 11));
});

test("spare hours are added to the days, up to the price of another day", async () => {
  const desk = await fleet();
  const prices = [5, 6, 23, 24, 26, 30, 50].map((to) => desk.quote(ask("skiff", 0, to)));
  assert.deepEqual(prices, [3700, 4160, 4160, 4160, 5640, 8320, 9800]);
});

test("the reduction covers spare hours too", async () => {
  const desk = await fleet();
  const prices = [72, 74, 78].map((to) => desk.quote(ask("skiff", 0, to)));
  assert.deepEqual(prices, [10608, 11866, 14144]);
});

test("just short of three days costs no more than three reduced days", async () => {
  const desk = await fleet();
  const prices = [51, 52, 71].map((to) => desk.quote(ask("skiff", 0, to)));
  assert.deepEqual(prices, [10540, 10608, 10608]);
  desk.book(order("skiff", 60, 84));
  const booking = desk.book(order("skiff", 0, 52));
  assert.deepEqual([booking.price, ...hours(booking)], [10608, 0, 52]);
  desk.book(order("skiff", 52, 60));
});

test("D1: hour rates are whole cents, and a mixed price is rounded down once", async () => {
  const desk = await deskWith({ canoe: { dayRate: 1343, hourRate: 207 } });
  // 3600.6 exactly. Rounding the days and the hour down apart gives 3599.
  assert.equal(desk.quote(ask("canoe", 0, 73)), 3600);
  for (const hourRate of [7.4, -740]) {
    assert.throws(() => desk.addItem({ id: `yawl${hourRate}`, name: "Yawl", dayRate: 10, hourRate }));
  }
});

test("D4: rentals by the hour and by the day exclude each other", async () => {
  const desk = await fleet();
  desk.book(order("skiff", 10, 12));
  desk.book(order("skiff", 12, 36));
  desk.book(order("skiff", 36, 37));
  for (const [from, to] of [[-13, 11], [9, 11], [20, 22], [36.5, 60.5]]) {
    assert.throws(() => desk.book(order("skiff", from, to)), `${from} to ${to} was booked`);
  }
  assert.equal(desk.listBookings("skiff").length, 3);
});

test("searches by the hour mind each item's rates and cleaning", async () => {
  const desk = await fleet();
  assert.deepEqual(desk.availableItems(period(9, 11)), ["skiff", "pedalo"]);
  assert.deepEqual(desk.availableItems(period(9, 10.5)), []);
  assert.throws(() => desk.nextFree(ask("punt", 9, 11)));
  desk.book(order("pedalo", 14, 16));
  desk.book(order("pedalo", 9, 11));
  assert.deepEqual(desk.availableItems(period(12, 14)), ["skiff"]);
  assert.deepEqual(hours(desk.nextFree(ask("pedalo", 9, 10))), [11.75, 12.75]);
  assert.deepEqual(hours(desk.nextFree(ask("pedalo", 9, 11))), [16.75, 18.75]);
});

test("staying on by the hour finds the lowest price at the booked rates", async () => {
  const desk = await fleet();
  const { id } = desk.book(order("skiff", 0, 2));
  desk.setDayRate("skiff", 2900);
  const prices = [5, 7, 25, 53].map((end) => desk.extend(id, at(end)).price);
  assert.deepEqual(prices, [3700, 4160, 4900, 10608]);
  assert.throws(() => desk.extend(id, at(53.5)));
  const daily = desk.book(order("punt", 0, 24));
  assert.throws(() => desk.extend(daily.id, at(26)));
});
