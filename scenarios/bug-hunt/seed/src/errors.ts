export type ErrorCode =
  | "invalid"
  | "exists"
  | "unknown-product"
  | "unknown-customer"
  | "unknown-coupon"
  | "unknown-order"
  | "withdrawn"
  | "out-of-stock"
  | "coupon-dates"
  | "coupon-spent"
  | "coupon-minimum"
  | "no-express"
  | "wrong-status"
  | "too-late"
  | "too-many";

/** A refusal that the website can show to a customer. */
export class ShopError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string) {
    super(message);
    this.name = "ShopError";
    this.code = code;
  }
}

/** The value, if it is a whole number of at least `least`. */
export function requireWhole(value: number, least: number, what: string): number {
  if (!Number.isSafeInteger(value) || value < least) {
    throw new ShopError("invalid", `${what} must be a whole number of at least ${least}.`);
  }
  return value;
}

/** The text without the spaces around it, if anything is left. */
export function requireText(value: string, what: string): string {
  if (typeof value !== "string" || value.trim() === "") {
    throw new ShopError("invalid", `${what} must not be empty.`);
  }
  return value.trim();
}
