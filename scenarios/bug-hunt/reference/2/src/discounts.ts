import type { Product } from "./catalogue.ts";
import type { Coupon } from "./coupons.ts";
import { ShopError } from "./errors.ts";
import { type Cents, formatEuros, percentOf, split, sumOf } from "./money.ts";

/** Some units of one product. */
export interface Goods {
  readonly product: Product;
  readonly quantity: number;
}

const VOLUME_TIERS = [
  { from: 50, percent: 10 },
  { from: 10, percent: 5 },
];

/** What the goods cost by the catalogue. */
export function listCost(goods: Goods): Cents {
  return goods.product.price * goods.quantity;
}

/** What comes off for buying this many. */
export function volumeDiscount(goods: Goods): Cents {
  const tier = VOLUME_TIERS.find(({ from }) => goods.quantity >= from);
  return tier ? percentOf(listCost(goods), tier.percent) : 0;
}

/** What the coupon takes off each line, in the order of the lines. */
export function couponDiscounts(lines: readonly Goods[], coupon: Coupon | null): Cents[] {
  if (coupon === null) return lines.map(() => 0);
  const costs = lines.map((goods) =>
    goods.product.clearance ? 0 : listCost(goods) - volumeDiscount(goods),
  );
  if (sumOf(costs, (cost) => cost) < coupon.minimumSpend) {
    const minimum = formatEuros(coupon.minimumSpend);
    throw new ShopError("coupon-minimum", `${coupon.code} needs a spend of ${minimum}.`);
  }
  return split(worthOn(coupon, costs), costs);
}

function worthOn(coupon: Coupon, costs: readonly Cents[]): Cents {
  const base = sumOf(costs, (cost) => cost);
  return coupon.kind === "percent" ? percentOf(base, coupon.value) : Math.min(coupon.value, base);
}
