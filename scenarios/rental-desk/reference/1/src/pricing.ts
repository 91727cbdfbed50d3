import { DAY, HOUR, type Span } from "./time.ts";

/** In euro cents. */
export interface Rates {
  readonly dayRate: number;
}

/** A copy of the rates. Throws unless each is a whole number of cents, zero or more. */
export function readRates({ dayRate }: Rates): Rates {
  checkRate(dayRate);
  return { dayRate };
}

function checkRate(rate: number): void {
  if (!Number.isSafeInteger(rate) || rate < 0) {
    throw new Error(`The rate ${rate} is not a whole number of cents, zero or more.`);
  }
}

/** Whether we rent for this length of time. */
export function isOffered(span: Span): boolean {
  return (span.end - span.start) % DAY === 0;
}

/** Throws unless the length is offered. */
export function checkOffered(span: Span): void {
  if (!isOffered(span)) {
    throw new Error(`This item is not rented for ${(span.end - span.start) / HOUR} hours.`);
  }
}

/** The price in cents. Throws unless the length is offered. */
export function priceOf(rates: Rates, span: Span): number {
  checkOffered(span);
  return ((span.end - span.start) / DAY) * rates.dayRate;
}
