import assert from "node:assert/strict";
import { test } from "node:test";
import { ask, shopWith, taxes } from "./shop.ts";

test("the terms of sale still hold after ticket 4123", async () => {
  const shop = await shopWith({ FIG: { food: true }, WOK: {} });
  const quote = (units: any, rest = {}) => taxes(shop.quote(ask(units, rest)));
  assert.deepEqual(quote({ FIG: 2 }), [[7, 2000, 140], [20, 495, 99]]);
  assert.deepEqual(quote({ FIG: 6 }, { express: true }), [[7, 6000, 420], [20, 750, 150]]);
  assert.deepEqual(quote({ FIG: 1, WOK: 1 }), [[7, 1000, 70], [20, 1495, 299]]);
});
