import { HOUR } from "./time.ts";

const FULL_REFUND_NOTICE = 48 * HOUR;

/** The cents due to a customer who cancels `notice` milliseconds before the start. */
export function refundOf(price: number, notice: number): number {
  if (notice >= FULL_REFUND_NOTICE) return price;
  return notice > 0 ? Math.ceil(price / 2) : 0;
}
