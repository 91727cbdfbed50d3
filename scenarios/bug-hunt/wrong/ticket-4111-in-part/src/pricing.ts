import type { Catalogue } from "./catalogue.ts";
import type { Coupon } from "./coupons.ts";
import type { Zone } from "./customers.ts";
import { deliveryFee } from "./delivery.ts";
import { couponDiscounts, type Goods, listCost, volumeDiscount } from "./discounts.ts";
import { requireWhole, ShopError } from "./errors.ts";
import { type Cents, sumOf } from "./money.ts";
import { type VatEntry, vatOn, vatRateOf } from "./vat.ts";

export interface Item {
  sku: string;
  quantity: number;
}

export interface Line {
  readonly sku: string;
  readonly name: string;
  readonly quantity: number;
  readonly unitPrice: Cents;
  readonly volumeDiscount: Cents;
  readonly couponDiscount: Cents;
  /** The line's cost after both discounts, without VAT. */
  readonly net: Cents;
  readonly vatRate: number;
}

export interface Quote {
  readonly lines: readonly Line[];
  readonly coupon: string | null;
  readonly goods: Cents;
  readonly delivery: Cents;
  readonly vat: readonly VatEntry[];
  readonly total: Cents;
}

export interface Terms {
  readonly zone: Zone;
  readonly express: boolean;
  readonly coupon: Coupon | null;
}

/** The goods in a basket, in the order in which they first appear. */
export function goodsIn(items: readonly Item[], catalogue: Catalogue): Goods[] {
  if (items.length === 0) throw new ShopError("invalid", "The basket is empty.");
  const quantities = new Map<string, number>();
  for (const { sku, quantity } of items) {
    requireWhole(quantity, 1, "A quantity");
    quantities.set(sku, (quantities.get(sku) ?? 0) + quantity);
  }
  return [...quantities].map(([sku, quantity]) => ({
    product: catalogue.getForSale(sku),
    quantity,
  }));
}

/** What the goods cost on these terms. */
export function quoteFor(basket: readonly Goods[], terms: Terms): Quote {
  const discounts = couponDiscounts(basket, terms.coupon);
  const lines = basket.map((each, index) => lineFor(each, discounts[index]));
  const goods = sumOf(lines, (line) => line.net);
  const delivery = deliveryFee({
    zone: terms.zone,
    grams: sumOf(basket, ({ product, quantity }) => product.grams * quantity),
    goods,
    express: terms.express,
  });
  const vat = vatOn(lines, delivery);
  return {
    lines,
    coupon: terms.coupon?.code ?? null,
    goods,
    delivery,
    vat,
    total: goods + delivery + sumOf(vat, (entry) => entry.amount),
  };
}

function lineFor(goods: Goods, couponDiscount: Cents): Line {
  const { product, quantity } = goods;
  const forVolume = volumeDiscount(goods);
  return {
    sku: product.sku,
    name: product.name,
    quantity,
    unitPrice: product.price,
    volumeDiscount: forVolume,
    couponDiscount,
    net: listCost(goods) - forVolume - couponDiscount,
    vatRate: vatRateOf(product),
  };
}
