import assert from "node:assert/strict";
import { test } from "node:test";
import { ADA, ask, BO, refused, shares, shelf, shopWith } from "./shop.ts";

test("nothing like ticket 4120 happens again", async () => {
  const days = ["2031-02-01", "2031-03-01", undefined];
  const shop = await shopWith({
    FIG: { lots: days.map((bestBefore) => ({ quantity: 5, bestBefore })) },
    NUT: { lots: [{ quantity: 2, bestBefore: days[0] }, { quantity: 9 }] },
  });
  shop.addCoupon({ code: "ONE", amount: 100, oncePerCustomer: true, maxUses: 5 });
  const buy = (email: string, units: any) => shop.placeOrder(ask(units, { email, coupon: "one" }));
  buy(BO, { FIG: 2 });
  shop.cancelOrder(buy(ADA, { FIG: 11, NUT: 3 }).number);
  assert.deepEqual([shelf(shop, "FIG"), shelf(shop, "NUT")], [[3, 5, 5], [2, 9]]);

  shop.cancelOrder(buy(" Ada@Larder.test", { NUT: 1 }).number);
  assert.equal(shop.couponUses("ONE"), 1);
  buy(ADA, { NUT: 1 });
  for (const email of [ADA, BO]) refused(() => buy(email, { NUT: 1 }), /coupon-spent/);
});

test("nothing like ticket 4126 happens again", async () => {
  const shop = await shopWith({ CORK: { price: 200 }, WOK: { price: 1900 }, URN: {} });
  shop.putOnClearance("URN", 500);
  const quote = (coupon: any, units: any) => {
    shop.addCoupon(coupon);
    return shop.quote(ask(units, { coupon: coupon.code }));
  };
  assert.equal(quote({ code: "A", percent: 20 }, { CORK: 50 }).goods, 7200);
  assert.equal(quote({ code: "B", amount: 1950 }, { CORK: 10 }).goods, 0);
  const mixed = quote({ code: "C", amount: 800 }, { CORK: 10, URN: 10, WOK: 1 });
  assert.deepEqual(shares(mixed), [400, 0, 400]);
  assert.equal(quote({ code: "D", amount: 100, minimumSpend: 1900 }, { CORK: 10 }).goods, 1800);
  refused(() => quote({ code: "E", amount: 100, minimumSpend: 1901 }, { CORK: 10 }), /coupon-minimum/);
});
