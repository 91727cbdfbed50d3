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

test("refunds by the notice given, and counts what we keep", () => {
  const desk = open();
  const refunds = [may(8), may(9), may(10)].map((at) =>
    desk.cancel(desk.book(rental(may(10), may(11))).id, at),
  );
  assert.deepEqual(refunds, [1501, 751, 0]);
  assert.equal(desk.takings(), 2251);
});
