import assert from "node:assert/strict";
import { test } from "node:test";
import { ADA, ask, BO, each, NOON, refused, shares, shelf, shopWith, taxes } from "./shop.ts";

test("the catalogue finds, reprices and withdraws products", async () => {
  const shop = await shopWith({ WHISK: {}, WOK: {} });
  const { number } = shop.placeOrder(ask({ WOK: 1 }));
  shop.setPrice(" wok ", 1800);
  assert.deepEqual([shop.quote(ask({ wok: 1 })).goods, shop.order(number).goods], [1800, 1000]);
  shop.withdrawProduct("Whisk");
  assert.deepEqual(each(shop.findProducts("W"), (product) => product.sku), ["WOK"]);
  refused(() => shop.quote(ask({ WHISK: 1 })), /withdrawn/);
});

test("accounts and baskets that make no sense are turned away", async () => {
  const shop = await shopWith({ WOK: {} });
  refused(() => shop.registerCustomer({ email: ADA.toUpperCase(), name: "A", zone: "home" }), /exists/);
  refused(() => shop.quote(ask({ WOK: 1 }, { email: "cy@larder.test" })), /unknown-customer/);
  refused(() => shop.quote(ask({ PAN: 1 })), /unknown-product/);
  for (const units of [{}, { WOK: 0 }, { WOK: 1.5 }]) refused(() => shop.quote(ask(units)), /invalid/);
});

test("larger quantities climb the tiers", async () => {
  const shop = await shopWith({ CORK: { price: 101 } });
  const off = (quantity: number) => shop.quote(ask({ CORK: quantity })).lines[0].volumeDiscount;
  assert.deepEqual([9, 10, 49, 50].map(off), [0, 51, 247, 505]);
  const items = [4, 6].map((quantity) => ({ sku: "CORK", quantity }));
  assert.deepEqual(each(shop.quote(ask({}, { items })).lines, (line) => line.net), [959]);
});

test("tax is summed by rate before it is worked out", async () => {
  const food = { price: 105, food: true };
  const shop = await shopWith({ FIG: food, NUT: food, WOK: { price: 6002 } });
  const quote = shop.quote(ask({ FIG: 1, NUT: 1, WOK: 1 }));
  assert.deepEqual([taxes(quote), quote.total], [[[7, 210, 15], [20, 6002, 1200]], 7427]);
});

test("ordinary parcels pay by the table", async () => {
  const shop = await shopWith({ SALT: { price: 100, grams: 1500 } });
  const fees = () => [1, 2, 7].map((SALT) => shop.quote(ask({ SALT })).delivery);
  assert.deepEqual(fees(), [495, 695, 1295]);
  shop.moveCustomer(ADA, "abroad");
  assert.deepEqual(fees(), [995, 1695, 2995]);
});

test("express is extra, and stays within the country", async () => {
  const shop = await shopWith({ WOK: {} });
  const fee = (WOK: number) => shop.quote(ask({ WOK }, { express: true })).delivery;
  assert.deepEqual([fee(1), fee(6)], [1245, 750]);
  shop.moveCustomer(ADA, "abroad");
  refused(() => fee(1), /no-express/);
});

test("a coupon can bring the delivery fee back", async () => {
  const shop = await shopWith({ WOK: { price: 5200 } });
  shop.addCoupon({ code: "OFF", amount: 201 });
  assert.equal(shop.quote(ask({ WOK: 1 })).delivery, 0);
  assert.equal(shop.quote(ask({ WOK: 1 }, { coupon: "OFF" })).delivery, 495);
});

test("coupons pass over goods that are being cleared", async () => {
  const shop = await shopWith({ WOK: {}, URN: {} });
  shop.putOnClearance("URN", 700);
  shop.addCoupon({ code: "BIG", amount: 9000 });
  shop.addCoupon({ code: "MIN", percent: 25, minimumSpend: 2000 });
  assert.deepEqual(shares(shop.quote(ask({ WOK: 1, URN: 1 }, { coupon: " big" }))), [1000, 0]);
  assert.deepEqual(shares(shop.quote(ask({ URN: 1 }, { coupon: "BIG" }))), [0]);
  assert.deepEqual(shares(shop.quote(ask({ WOK: 2, URN: 1 }, { coupon: "MIN" }))), [500, 0]);
  refused(() => shop.quote(ask({ WOK: 1, URN: 3 }, { coupon: "MIN" })), /coupon-minimum/);
});

test("coupons run out, for one customer and for all", async () => {
  const shop = await shopWith({ WOK: {} });
  shop.addCoupon({ code: "ONE", amount: 100, oncePerCustomer: true });
  shop.addCoupon({ code: "TWO", amount: 100, maxUses: 2 });
  const buy = (coupon: string, email: string) => shop.placeOrder(ask({ WOK: 1 }, { coupon, email }));
  for (const email of [ADA, BO]) for (const code of ["ONE", "TWO"]) buy(code, email);
  for (const code of ["ONE", "TWO"]) refused(() => buy(code, ADA), /coupon-spent/);
});

test("a January offer covers its first and last day", async () => {
  const shop = await shopWith({ WOK: {} });
  shop.addCoupon({ code: "JAN", amount: 100, firstDay: "2031-01-10", lastDay: "2031-01-20" });
  const goods = (at: string) => shop.quote(ask({ WOK: 1 }, { coupon: "JAN", at })).goods;
  assert.deepEqual(["2031-01-09T23:00:00Z", "2031-01-20T22:59:59Z"].map(goods), [900, 900]);
  for (const at of ["2031-01-09T22:59:59Z", "2031-01-20T23:00:00Z"]) {
    refused(() => goods(at), /coupon-dates/);
  }
});

test("the oldest good lot is sold first, and spoiled ones are written off", async () => {
  const days = [undefined, "2031-03-01", "2031-01-15", "2031-01-14"];
  const lots = days.map((bestBefore) => ({ quantity: 4, bestBefore }));
  const shop = await shopWith({ FIG: { lots } });
  assert.equal(shop.available("FIG", NOON), 12);
  shop.placeOrder(ask({ FIG: 6 }));
  assert.deepEqual(shelf(shop, "FIG"), [4, 0, 2, 4]);
  assert.deepEqual(each(shop.writeOffExpired(NOON), (lot) => lot.lot), ["L3"]);
});

test("an order that cannot be filled leaves no trace", async () => {
  const shop = await shopWith({ WOK: {}, URN: { lots: [{ quantity: 1 }] } });
  shop.addCoupon({ code: "OFF", amount: 300 });
  shop.grantCredit(ADA, 800);
  const request = ask({ WOK: 1, URN: 2 }, { coupon: "OFF", useCredit: true });
  refused(() => shop.placeOrder(request), /out-of-stock/);
  assert.deepEqual(
    [shelf(shop, "WOK"), shop.couponUses("OFF"), shop.customer(ADA).credit, shop.ordersOf(ADA)],
    [[500], 0, 800, []],
  );
});

test("credit is spent once and comes back once", async () => {
  const shop = await shopWith({ WOK: { price: 6000 } });
  shop.grantCredit(ADA, 8000);
  const buy = () => shop.placeOrder(ask({ WOK: 1 }, { useCredit: true }));
  const [first, second] = [buy(), buy()];
  assert.deepEqual([first.toPay, second.toPay, shop.customer(ADA).credit], [0, 6400, 0]);
  shop.cancelOrder(second.number);
  shop.shipOrder(first.number, NOON);
  for (const { number } of [first, second]) refused(() => shop.cancelOrder(number), /wrong-status/);
  assert.deepEqual([shop.customer(ADA).credit, shelf(shop, "WOK")], [800, [499]]);
});

test("only what was shipped can come back, and not for ever", async () => {
  const shop = await shopWith({ WOK: {} });
  const { number: order } = shop.placeOrder(ask({ WOK: 3 }));
  const send = (quantity: number, at = NOON) => shop.returnGoods({ order, sku: "wok", quantity, at });
  refused(() => send(1), /wrong-status/);
  shop.shipOrder(order, NOON);
  assert.equal(send(2, "2031-02-14T22:00:00Z").amount, 2400);
  refused(() => send(2), /too-many/);
  refused(() => send(1, "2031-02-20T11:00:00Z"), /too-late/);
  assert.deepEqual([shop.customer(ADA).credit, shelf(shop, "WOK")], [2400, [497]]);
});

test("the reports leave out what was called off", async () => {
  const shop = await shopWith({ WOK: { reorderLevel: 494 }, URN: { reorderLevel: 492 } });
  shop.placeOrder(ask({ WOK: 6, URN: 7 }));
  shop.cancelOrder(shop.placeOrder(ask({ WOK: 8 })).number);
  const { orders, goods, vat, total } = shop.takings("2031-01-15");
  assert.deepEqual([orders, goods, vat, total], [1, 13000, 2600, 15600]);
  const best = shop.bestSellers("2031-01-01", "2031-01-31");
  assert.deepEqual(each(best, (row) => row.sku), ["URN", "WOK"]);
  assert.deepEqual(each(shop.reorderList(NOON), (row) => row.sku), ["WOK"]);
});

test("the invoice prints each amount", async () => {
  const shop = await shopWith({ WOK: { price: 60000 } });
  shop.addCoupon({ code: "OFF", amount: 500 });
  const invoice = shop.invoice(shop.placeOrder(ask({ WOK: 2 }, { coupon: "OFF" })).number);
  for (const row of [/2031-01-15/, /wok +1,200\.00/, /OFF +-5\.00/, /To pay +1,434\.00/]) {
    assert.match(invoice, row);
  }
});
