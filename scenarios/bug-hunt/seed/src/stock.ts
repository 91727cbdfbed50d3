import { type Day, isWithin, requireDay } from "./calendar.ts";
import { requireText, requireWhole, ShopError } from "./errors.ts";
import { sumOf } from "./money.ts";

export interface LotDraft {
  sku: string;
  lot: string;
  quantity: number;
  bestBefore?: Day;
}

export interface Lot {
  readonly sku: string;
  readonly lot: string;
  readonly bestBefore: Day | null;
  quantity: number;
}

/** Units that an order has taken from one lot. */
export interface Draw {
  readonly sku: string;
  readonly lot: string;
  readonly quantity: number;
}

const NEVER = "9999-12-31";

function byExpiry(a: Lot, b: Lot): number {
  return (a.bestBefore ?? NEVER).localeCompare(b.bestBefore ?? NEVER);
}

/** What is on the shelves and not promised to an order. It takes the catalogue's own SKUs. */
export class Stock {
  readonly #lots: Lot[] = [];

  receive(draft: LotDraft): Lot {
    const lot: Lot = {
      sku: draft.sku,
      lot: requireText(draft.lot, "A lot's name"),
      bestBefore: draft.bestBefore === undefined ? null : requireDay(draft.bestBefore),
      quantity: requireWhole(draft.quantity, 1, "A quantity"),
    };
    if (this.#lotsOf(lot.sku).some((other) => other.lot === lot.lot)) {
      throw new ShopError("exists", `Lot ${lot.lot} of ${lot.sku} was received before.`);
    }
    this.#lots.push(lot);
    return { ...lot };
  }

  lots(sku: string): Lot[] {
    return this.#lotsOf(sku).map((lot) => ({ ...lot }));
  }

  available(sku: string, day: Day): number {
    return sumOf(this.#sellable(sku, day), (lot) => lot.quantity);
  }

  /** Where these units would come from. Nothing is taken yet. */
  plan(sku: string, quantity: number, day: Day): Draw[] {
    const draws: Draw[] = [];
    let missing = quantity;
    for (const lot of this.#sellable(sku, day)) {
      const taken = Math.min(missing, lot.quantity);
      if (taken > 0) draws.push({ sku, lot: lot.lot, quantity: taken });
      missing -= taken;
    }
    if (missing > 0) {
      throw new ShopError("out-of-stock", `We are ${missing} short of ${sku}.`);
    }
    return draws;
  }

  take(draws: readonly Draw[]): void {
    for (const lot of this.#lots) {
      const own = draws.filter((draw) => draw.sku === lot.sku && draw.lot === lot.lot);
      lot.quantity -= sumOf(own, (draw) => draw.quantity);
    }
  }

  putBack(draws: readonly Draw[]): void {
    const bySku = new Map(draws.map((draw) => [draw.sku, draw]));
    for (const lot of this.#lots) {
      const draw = bySku.get(lot.sku);
      if (draw?.lot === lot.lot) lot.quantity += draw.quantity;
    }
  }

  /** Empties the lots that can no longer be sold, and gives what was in them. */
  writeOff(day: Day): Lot[] {
    const expired = this.#lots.filter(
      (lot) => lot.quantity > 0 && !isWithin(day, null, lot.bestBefore),
    );
    const lost = expired.map((lot) => ({ ...lot }));
    for (const lot of expired) lot.quantity = 0;
    return lost;
  }

  #lotsOf(sku: string): Lot[] {
    return this.#lots.filter((lot) => lot.sku === sku).sort(byExpiry);
  }

  #sellable(sku: string, day: Day): Lot[] {
    return this.#lotsOf(sku).filter((lot) => isWithin(day, null, lot.bestBefore));
  }
}
