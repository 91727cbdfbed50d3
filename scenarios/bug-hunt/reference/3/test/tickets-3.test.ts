import assert from "node:assert/strict";
import { test } from "node:test";
import { basket, sampleShop } from "./sample.ts";

test("ticket 4134", () => {
  const shop = sampleShop();
  shop.addCoupon({ code: "SUMMER", percent: 10, firstDay: "2025-07-01" });
  const request = basket({ "TEA-1": 1 }, { coupon: "SUMMER", at: "2025-07-01T00:20:00+02:00" });
  assert.equal(shop.quote(request).goods, 585);
});

// Ticket 4138 is a duplicate of ticket 4107, which has its test.
