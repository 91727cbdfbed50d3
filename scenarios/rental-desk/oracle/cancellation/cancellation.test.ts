import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, at, deskWith, hours, order, period } from "./desk.ts";

const SECOND = 1 / 3600;
const LONG_BEFORE = at(-2000);

/** The refund for a day at this rate, cancelled this many hours before it starts. */
async function refund(dayRate: number, notice: number) {
  const desk = await deskWith({ skiff: { dayRate } });
  return desk.cancel(desk.book(order("skiff", 9, 33)).id, at(9 - notice));
}

test("D5: two days of notice earn everything back", async () => {
  for (const notice of [500, 49, 48]) assert.equal(await refund(4160, notice), 4160, `${notice} h`);
});

test("D5: shorter notice earns half", async () => {
  for (const notice of [48 - SECOND, 30, 5, SECOND]) {
    assert.equal(await refund(4160, notice), 2080, `${notice} h`);
  }
});

test("D5: once the rental has begun, nothing comes back", async () => {
  for (const notice of [0, -5]) {
    const amount = await refund(4160, notice);
    // Unlike assert.equal, this takes -0, which rounding up can honestly give.
    assert.ok(amount === 0, `${amount} after ${notice} h`);
  }
});

// This needs two decisions, so it counts against neither.
test("the odd cent of a halved price goes to the customer", async () => {
  assert.equal(await refund(4163, 5), 2082);
});

test("cancelling releases the time and its cleaning, and nothing else", async () => {
  const desk = await deskWith({ skiff: { dayRate: 4160, cleaningMinutes: 90 } });
  const { id } = desk.book(order("skiff", 9, 33));
  desk.book(order("skiff", 60, 84));
  desk.cancel(id, LONG_BEFORE);
  assert.deepEqual(desk.listBookings("skiff").map(hours), [[60, 84]]);
  assert.deepEqual(desk.availableItems(period(33, 57)), ["skiff"]);
  assert.deepEqual(hours(desk.nextFree(ask("skiff", 10, 34))), [10, 34]);
  desk.book(order("skiff", 9, 33));
  assert.throws(() => desk.book(order("skiff", 60, 84)));
});

test("a cancelled id is spent, and a failed cancellation costs nothing", async () => {
  const desk = await deskWith({ skiff: { dayRate: 4160 } });
  const gone = desk.book(order("skiff", 9, 33));
  const kept = desk.book(order("skiff", 100, 124));
  desk.cancel(gone.id, LONG_BEFORE);
  const added = desk.book(order("skiff", 200, 224));
  assert.equal(new Set([gone.id, kept.id, added.id]).size, 3);
  assert.throws(() => desk.cancel(gone.id, LONG_BEFORE));
  assert.throws(() => desk.extend(gone.id, at(57)));
  assert.throws(() => desk.cancel("never-issued", LONG_BEFORE));
  assert.throws(() => desk.cancel(kept.id, "2041-06-01T09:00:00"));
  assert.deepEqual(desk.listBookings("skiff").map(({ id }) => id), [kept.id, added.id]);
});

test("refunds and the accountant's total follow what was really charged", async () => {
  const desk = await deskWith({ skiff: { dayRate: 4160, hourRate: 740 }, punt: { dayRate: 3380 } });
  assert.equal(desk.takings(), 0);
  const long = desk.book(order("skiff", 0, 24));
  const late = desk.book(order("punt", 0, 24));
  desk.book(order("skiff", 100, 103));
  desk.extend(long.id, at(72));
  desk.setDayRate("skiff", 5240);
  assert.equal(desk.takings(), 10608 + 3380 + 2220);
  assert.equal(desk.cancel(long.id, LONG_BEFORE), 10608);
  const returned = desk.cancel(late.id, at(-5));
  assert.equal(desk.takings(), 3380 + 2220 - returned);
});
