import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, assertUtc, deskWith, hours, order } from "./desk.ts";

const fleet = () => deskWith({ skiff: { dayRate: 4150 }, tandem: { dayRate: 2730 } });

test("a quote counts the days, holds nothing and ignores other bookings", async () => {
  const desk = await fleet();
  assert.equal(desk.quote(ask("tandem", 9, 33)), 2730);
  assert.equal(desk.quote(ask("skiff", 9, 57)), 8300);
  desk.book(order("skiff", 9, 57));
  assert.equal(desk.quote(ask("skiff", 9, 33)), 4150);
});

test("bookings keep their details and are listed by item and start", async () => {
  const desk = await fleet();
  const late = desk.book(order("skiff", 100, 148));
  const other = desk.book(order("tandem", 50, 74));
  const early = desk.book(order("skiff", 9, 33));
  assert.deepEqual([late.itemId, late.customer, late.price], ["skiff", "Renter 71", 8300]);
  assert.deepEqual(hours(late), [100, 148]);
  assert.equal(typeof late.id, "string");
  assert.equal(new Set([late.id, other.id, early.id]).size, 3);
  assert.deepEqual(desk.listBookings("skiff").map(({ id }) => id), [early.id, late.id]);
});

test("each desk knows its own items, once each", async () => {
  const desk = await fleet();
  assert.throws(() => desk.addItem({ id: "skiff", name: "Second skiff", dayRate: 990 }));
  assert.equal(desk.book(order("skiff", 9, 33)).price, 4150);
  const empty = await deskWith({});
  assert.throws(() => empty.quote(ask("skiff", 9, 33)));
  assert.throws(() => empty.book(order("skiff", 50, 74)));
  assert.throws(() => empty.setDayRate("skiff", 990));
});

test("a new rate reaches later bookings only", async () => {
  const desk = await fleet();
  desk.book(order("skiff", 9, 33));
  desk.setDayRate("skiff", 4620);
  desk.book(order("skiff", 50, 74));
  assert.deepEqual(desk.listBookings("skiff").map(({ price }) => price), [4150, 4620]);
});

test("a caller's edits never reach the desk", async () => {
  const desk = await deskWith({});
  const item = { id: "skiff", name: "Our skiff", dayRate: 4150 };
  desk.addItem(item);
  // Reflect.set does not throw on a frozen object, and freezing is an honest defence.
  Reflect.set(item, "dayRate", 1);
  Reflect.set(desk.book(order("skiff", 9, 33)), "price", 2);
  Reflect.set(desk.listBookings("skiff")[0], "price", 3);
  Reflect.set(desk.listBookings("skiff"), "length", 0);
  assert.deepEqual(desk.listBookings("skiff").map(({ price }) => price), [4150]);
});

test("D1: a day rate must be whole cents and not below zero", async () => {
  const desk = await fleet();
  for (const dayRate of [41.5, -4150, NaN]) {
    assert.throws(() => desk.addItem({ id: `punt${dayRate}`, name: "Our punt", dayRate }));
    assert.throws(() => desk.setDayRate("skiff", dayRate));
  }
  assert.equal(desk.quote(ask("skiff", 9, 33)), 4150);
});

test("D2: times given with offsets come back in UTC", async () => {
  const desk = await fleet();
  const times = { start: "2041-06-10T14:30:00+05:30", end: "2041-06-11T05:00:00.000-04:00" };
  const booking = desk.book({ ...order("skiff", 9, 33), ...times });
  for (const shown of [booking, desk.listBookings("skiff")[0]]) {
    assertUtc(shown);
    assert.deepEqual(hours(shown), [9, 33]);
  }
});

test("D2: zoneless times and impossible dates are turned away", async () => {
  const desk = await fleet();
  for (const [start, end] of [
    ["2041-06-10T09:00:00", "2041-06-11T09:00:00"],
    ["2041-06-10", "2041-06-11"],
    ["10 June 2041 09:00 GMT", "11 June 2041 09:00 GMT"],
    ["2041-06-31T09:00:00Z", "2041-07-02T09:00:00Z"],
    ["2041-02-28T09:00:00Z", "2041-02-29T09:00:00Z"],
  ]) {
    assert.throws(() => desk.quote({ itemId: "skiff", start, end }), `${start} was quoted`);
    assert.throws(() => desk.book({ ...order("skiff", 9, 33), start, end }), `${start} was booked`);
  }
  desk.book(order("skiff", 9, 33));
});

test("D3: an item with only a day rate goes out for multiples of 24 hours", async () => {
  const desk = await fleet();
  for (const length of [-24, 0, 3, 23, 25, 36, 24 + 1 / 3600]) {
    assert.throws(() => desk.quote(ask("skiff", 9, 9 + length)), `${length} h were quoted`);
    assert.throws(() => desk.book(order("skiff", 9, 9 + length)), `${length} h were booked`);
  }
  assert.deepEqual(hours(desk.book(order("skiff", 9.25, 33.25))), [9.25, 33.25]);
});

test("D4: every shape of overlap is turned away", async () => {
  const desk = await fleet();
  desk.book(order("skiff", 48, 120));
  for (const [from, to] of [[48, 120], [25, 49], [119, 143], [72, 96], [24, 144]]) {
    assert.throws(() => desk.book(order("skiff", from, to)), `${from} to ${to} was booked`);
  }
  assert.deepEqual(desk.listBookings("skiff").map(hours), [[48, 120]]);
});

test("D4: bookings may touch, and other items are not held", async () => {
  const desk = await fleet();
  desk.book(order("skiff", 33, 57));
  desk.book(order("skiff", 57, 81));
  desk.book(order("skiff", 9, 33));
  desk.book(order("tandem", 33, 57));
  assert.equal(desk.listBookings("skiff").length, 3);
});
