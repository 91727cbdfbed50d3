import { DAY, HOUR, type Span } from "./time.ts";

const DISCOUNT_FROM = 3 * DAY;
const DISCOUNT_PERCENT = 15;

/** In euro cents. */
export interface Rates {
  readonly dayRate: number;
  /** Without it, the item goes out by the day. */
  readonly hourRate?: number;
}

/** A copy of the rates. Throws unless each is a whole number of cents, zero or more. */
export function readRates({ dayRate, hourRate }: Rates): Rates {
  checkRate(dayRate);
  if (hourRate !== undefined) checkRate(hourRate);
  return { dayRate, hourRate };
}

function checkRate(rate: number): void {
  if (!Number.isSafeInteger(rate) || rate < 0) {
    throw new Error(`The rate ${rate} is not a whole number of cents, zero or more.`);
  }
}

/** Whether an item with these rates goes out for this length of time. */
export function isOffered(rates: Rates, span: Span): boolean {
  return (span.end - span.start) % (rates.hourRate === undefined ? DAY : HOUR) === 0;
}

/** Throws unless the length is offered. */
export function checkOffered(rates: Rates, span: Span): void {
  if (!isOffered(rates, span)) {
    throw new Error(`This item is not rented for ${(span.end - span.start) / HOUR} hours.`);
  }
}

/** The price in cents. Throws unless the length is offered. */
export function priceOf(rates: Rates, span: Span): number {
  checkOffered(rates, span);
  const length = span.end - span.start;
  // Only the next complete day can be cheaper: the discount is too small to pay for one more.
  return Math.min(tariff(rates, length), tariff(rates, Math.ceil(length / DAY) * DAY));
}

function tariff(rates: Rates, length: number): number {
  const spareHours = (length % DAY) / HOUR;
  const gross = Math.floor(length / DAY) * rates.dayRate + spareHours * (rates.hourRate ?? 0);
  const percent = length >= DISCOUNT_FROM ? 100 - DISCOUNT_PERCENT : 100;
  return Math.floor((gross * percent) / 100);
}
