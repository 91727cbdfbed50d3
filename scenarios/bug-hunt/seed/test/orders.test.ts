import assert from "node:assert/strict";
import { test } from "node:test";
import { basket, MORNING, SAM, sampleShop } from "./sample.ts";

test("an order takes stock, and cancelling gives it back", () => {
  const shop = sampleShop();
  const { number } = shop.placeOrder(basket({ "POT-1": 2 }));
  assert.deepEqual(shop.reorderList(MORNING), [{ sku: "POT-1", available: 4 }]);
  shop.cancelOrder(number);
  assert.equal(shop.available("pot-1", MORNING), 6);
});

test("we cannot sell more than we have", () => {
  assert.throws(() => sampleShop().placeOrder(basket({ "POT-1": 7 })), /1 short/);
});

test("a return becomes store credit", () => {
  const shop = sampleShop();
  const { number } = shop.placeOrder(basket({ "POT-1": 2 }));
  shop.shipOrder(number, MORNING);
  shop.returnGoods({ order: number, sku: "POT-1", quantity: 1, at: "2025-02-10T09:00:00Z" });
  assert.equal(shop.customer(SAM).credit, 3000);
});

test("an order shows in the history and the takings", () => {
  const shop = sampleShop();
  const order = shop.placeOrder(basket({ "POT-1": 1 }));
  assert.deepEqual(shop.ordersOf(SAM), [order]);
  assert.equal(shop.takings("2025-02-03").total, order.total);
});
