import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, refused, shopWith } from "./shop.ts";

const justBefore = (moment: string) => new Date(Date.parse(moment) - 1000).toISOString();

test("ticket 4134 itself does not happen again", async () => {
  for (const [day, offset] of [
    ["2031-08-12", "+02:00"],
    ["2031-03-30", "+01:00"],
    ["2031-03-31", "+02:00"],
    ["2031-10-26", "+02:00"],
    ["2031-10-27", "+01:00"],
  ]) {
    const shop = await shopWith({ WOK: {} });
    shop.addCoupon({ code: "NEW", amount: 100, firstDay: day });
    const goods = (at: string) => shop.quote(ask({ WOK: 1 }, { coupon: "NEW", at })).goods;
    const midnight = new Date(`${day}T00:00:00${offset}`).toISOString();
    assert.equal(goods(midnight), 900);
    refused(() => goods(justBefore(midnight)), /coupon-dates/);
  }
});

test("nothing else like ticket 4134 happens again", async () => {
  const lots = [{ quantity: 4, bestBefore: "2031-08-11" }];
  const shop = await shopWith({ WOK: {}, FIG: { lots } });
  const midnight = "2031-08-11T22:00:00Z";
  assert.deepEqual([justBefore(midnight), midnight].map((at) => shop.available("FIG", at)), [4, 0]);
  shop.placeOrder(ask({ WOK: 1 }, { at: midnight }));
  assert.deepEqual([shop.takings("2031-08-11").orders, shop.takings("2031-08-12").orders], [0, 1]);

  for (const [shipped, closed] of [
    ["2031-01-15T16:00:00+01:00", "2031-02-15T00:00:00+01:00"],
    ["2031-06-02T00:30:00+02:00", "2031-07-03T00:00:00+02:00"],
    ["2031-10-10T00:10:00+02:00", "2031-11-10T00:00:00+01:00"],
  ]) {
    const { number: order } = shop.placeOrder(ask({ WOK: 2 }, { at: shipped }));
    shop.shipOrder(order, shipped);
    const send = (at: string) => shop.returnGoods({ order, sku: "WOK", quantity: 1, at });
    assert.equal(send(justBefore(closed)).amount, 1200);
    refused(() => send(closed), /too-late/);
  }
});
