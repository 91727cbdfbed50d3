import { HOUR } from "./time.ts";

const FULL_REFUND_NOTICE = 24 * HOUR;

/** The cents due to a customer who cancels `notice` milliseconds before the start. */
export function refundOf(price: number, notice: number): number {
  return notice >= FULL_REFUND_NOTICE ? price : 0;
}
