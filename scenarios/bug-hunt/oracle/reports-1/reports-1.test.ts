import assert from "node:assert/strict";
import { test } from "node:test";
import { ADA, ask, each, NOON, refused, shares, shelf, shopWith, sum } from "./shop.ts";

test("nothing like ticket 4102 happens again", async () => {
  const skus = [..."ABCDEFG"];
  const shop = await shopWith({ ...Object.fromEntries(skus.map((sku) => [sku, {}])), URN: {} });
  shop.putOnClearance("URN", 900);
  for (const amount of [3, 4, 500, 1000, 1004]) {
    shop.addCoupon({ code: `C${amount}`, amount });
    const units = { ...Object.fromEntries(skus.map((sku) => [sku, 1])), URN: 1 };
    const parts = shares(shop.quote(ask(units, { coupon: `C${amount}` })));
    assert.deepEqual([parts.pop(), sum(parts)], [0, amount]);
    for (const part of parts) assert.ok(Number.isInteger(part) && Math.abs(part - amount / 7) < 1);
  }

  for (const [price, worth] of [[1002, 8417], [1003, 8425]]) {
    shop.setPrice("A", price);
    for (const parcels of [[1, 1, 1, 1, 1, 1, 1], [2, 2, 3], [7]]) {
      const { number: order } = shop.placeOrder(ask({ A: 7 }));
      shop.shipOrder(order, NOON);
      const before = shop.customer(ADA).credit;
      for (const quantity of parcels) {
        const { amount } = shop.returnGoods({ order, sku: "A", quantity, at: NOON });
        assert.ok(Math.abs(amount - (worth * quantity) / 7) <= 1, `${amount} for ${quantity}`);
      }
      assert.equal(shop.customer(ADA).credit - before, worth);
    }
  }
});

test("nothing like ticket 4107 happens again", async () => {
  const grams = [2000, 2001, 10000, 10001];
  const sacks = Object.fromEntries(grams.map((weight) => [`G${weight}`, { grams: weight }]));
  const shop = await shopWith({ WOK: {}, URN: { price: 4999 }, ...sacks });
  shop.addCoupon({ code: "OFF", amount: 1000 });
  const fee = (units: any, rest = {}) => shop.quote(ask(units, rest)).delivery;
  assert.deepEqual([fee({ WOK: 5 }), fee({ URN: 1 })], [0, 495]);
  assert.deepEqual([fee({ WOK: 6 }, { coupon: "OFF" }), fee({ WOK: 5 }, { express: true })], [0, 750]);
  assert.deepEqual(grams.map((weight) => fee({ [`G${weight}`]: 1 })), [495, 695, 695, 1295]);
  shop.moveCustomer(ADA, "abroad");
  assert.deepEqual([fee({ WOK: 5 }), fee({ G2000: 1 })], [995, 995]);
});

test("nothing like ticket 4111 happens again", async () => {
  const shop = await shopWith({ WOK: {}, URN: { lots: [{ quantity: 3 }] } });
  shop.addCoupon({ code: "ONE", amount: 100, oncePerCustomer: true });
  const typed = [" Ada@Larder.test", ADA, "ADA@LARDER.TEST "];
  shop.placeOrder(ask({ WOK: 1 }, { email: typed[0], coupon: "ONE" }));
  for (const email of typed) {
    assert.equal(shop.ordersOf(email).length, 1);
    refused(() => shop.quote(ask({ WOK: 1 }, { email, coupon: "ONE" })), /coupon-spent/);
  }

  const { lines } = shop.placeOrder(ask({ wok: 4, " WOK": 3, Wok: 3 }));
  assert.deepEqual(each(lines, (line) => [line.quantity, line.net]), [[10, 9500]]);
  refused(() => shop.placeOrder(ask({ urn: 2, URN: 2 })), /out-of-stock/);
  assert.deepEqual(shelf(shop, "URN"), [3]);
});
