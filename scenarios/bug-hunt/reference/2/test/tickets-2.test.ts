import assert from "node:assert/strict";
import { test } from "node:test";
import { basket, MORNING, sampleShop } from "./sample.ts";

test("ticket 4120", () => {
  const shop = sampleShop();
  shop.receiveStock({ sku: "JAM-1", lot: "B", quantity: 30 });
  shop.cancelOrder(shop.placeOrder(basket({ "JAM-1": 45 })).number);
  assert.equal(shop.available("JAM-1", MORNING), 60);
});

test("ticket 4123", () => {
  const { vat } = sampleShop().quote(basket({ "TEA-1": 1 }));
  assert.deepEqual(vat.at(-1), { rate: 20, base: 495, amount: 99 });
});

test("ticket 4126", () => {
  const shop = sampleShop();
  shop.addCoupon({ code: "SPRING", percent: 10 });
  assert.equal(shop.quote(basket({ "TEA-1": 20 }, { coupon: "SPRING" })).goods, 11115);
});
