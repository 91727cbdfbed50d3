import type { Product } from "./catalogue.ts";
import { type Cents, percentOf, sumOf } from "./money.ts";

export interface Taxable {
  readonly net: Cents;
  readonly vatRate: number;
}

export interface VatEntry {
  readonly rate: number;
  readonly base: Cents;
  readonly amount: Cents;
}

const FOOD_RATE = 7;
const STANDARD_RATE = 20;

/** The percentage of VAT on a product. */
export function vatRateOf(product: Product): number {
  return product.food ? FOOD_RATE : STANDARD_RATE;
}

/** The VAT on an order, with an entry for each rate that applies, lowest first. */
export function vatOn(lines: readonly Taxable[], delivery: Cents): VatEntry[] {
  const taxed = [...lines, { net: delivery, vatRate: STANDARD_RATE }];
  return [FOOD_RATE, STANDARD_RATE]
    .map((rate) => {
      const base = sumOf(taxed, (each) => (each.vatRate === rate ? each.net : 0));
      return { rate, base, amount: percentOf(base, rate) };
    })
    .filter((entry) => entry.base !== 0);
}
