import assert from "node:assert/strict";
import { test } from "node:test";
import { basket, SAM, sampleShop } from "./sample.ts";

test("a small order pays for delivery", () => {
  const { goods, delivery, total } = sampleShop().quote(basket({ "POT-1": 1 }));
  assert.deepEqual([goods, delivery, total], [2500, 495, 3594]);
});

test("a large order is delivered free at home only", () => {
  const shop = sampleShop();
  assert.equal(shop.quote(basket({ "POT-1": 3 })).delivery, 0);
  shop.moveCustomer(SAM, "abroad");
  assert.equal(shop.quote(basket({ "POT-1": 3 })).delivery, 1695);
});

test("a dozen earns the volume discount", () => {
  assert.equal(sampleShop().quote(basket({ "TEA-1": 12 })).goods, 7410);
});

test("a coupon is shared between the lines", () => {
  const shop = sampleShop();
  shop.addCoupon({ code: "TENTH", percent: 10 });
  const { lines } = shop.quote(basket({ "TEA-1": 2, "POT-1": 1 }, { coupon: "tenth" }));
  assert.deepEqual(lines.map((line) => line.couponDiscount), [130, 250]);
});

test("an old coupon is refused", () => {
  const shop = sampleShop();
  shop.addCoupon({ code: "XMAS", amount: 500, lastDay: "2024-12-26" });
  assert.throws(() => shop.quote(basket({ "POT-1": 1 }, { coupon: "XMAS" })), /not valid today/);
});
