import assert from "node:assert/strict";
import { test } from "node:test";
import { basket, SAM, sampleShop } from "./sample.ts";

test("ticket 4102", () => {
  const shop = sampleShop();
  shop.addCoupon({ code: "TEN", amount: 1000 });
  const units = { "TEA-1": 1, "JAM-1": 1, "POT-1": 1 };
  for (const sku of Object.keys(units)) shop.setPrice(sku, 1200);
  assert.equal(shop.quote(basket(units, { coupon: "TEN" })).goods, 2600);
});

test("ticket 4107", () => {
  assert.equal(sampleShop().quote(basket({ "POT-1": 2 })).delivery, 0);
});

test("ticket 4111", () => {
  const shop = sampleShop();
  shop.placeOrder(basket({ "TEA-1": 1 }, { email: "Sam@example.com " }));
  assert.equal(shop.ordersOf(SAM).length, 1);
});
