import { type Day, isWithin, requireDay } from "./calendar.ts";
import { requireText, requireWhole, ShopError } from "./errors.ts";
import type { Cents } from "./money.ts";

export interface CouponDraft {
  code: string;
  /** A coupon has either `percent` or `amount`. */
  percent?: number;
  amount?: Cents;
  minimumSpend?: Cents;
  firstDay?: Day;
  lastDay?: Day;
  maxUses?: number;
  oncePerCustomer?: boolean;
}

export interface Coupon {
  readonly code: string;
  readonly kind: "percent" | "amount";
  readonly value: number;
  readonly minimumSpend: Cents;
  readonly firstDay: Day | null;
  readonly lastDay: Day | null;
  readonly maxUses: number | null;
  readonly oncePerCustomer: boolean;
}

interface Entry {
  readonly coupon: Coupon;
  readonly users: Set<string>;
  uses: number;
}

function codeKey(code: string): string {
  return requireText(code, "A coupon code").toUpperCase();
}

function worthOf({ percent, amount }: CouponDraft): Pick<Coupon, "kind" | "value"> {
  if (amount !== undefined && percent === undefined) {
    return { kind: "amount", value: requireWhole(amount, 1, "A coupon's amount") };
  }
  if (percent !== undefined && amount === undefined && percent <= 100) {
    return { kind: "percent", value: requireWhole(percent, 1, "A coupon's percentage") };
  }
  throw new ShopError("invalid", "A coupon has either an amount or a percentage up to 100.");
}

/** The coupons that we have issued, and who has used them. */
export class Coupons {
  readonly #entries = new Map<string, Entry>();

  add(draft: CouponDraft): Coupon {
    const coupon: Coupon = {
      code: codeKey(draft.code),
      ...worthOf(draft),
      minimumSpend: requireWhole(draft.minimumSpend ?? 0, 0, "A minimum spend"),
      firstDay: draft.firstDay === undefined ? null : requireDay(draft.firstDay),
      lastDay: draft.lastDay === undefined ? null : requireDay(draft.lastDay),
      maxUses: draft.maxUses === undefined ? null : requireWhole(draft.maxUses, 1, "maxUses"),
      oncePerCustomer: draft.oncePerCustomer ?? false,
    };
    if (this.#entries.has(coupon.code)) {
      throw new ShopError("exists", `There is a coupon ${coupon.code} already.`);
    }
    this.#entries.set(coupon.code, { coupon, users: new Set(), uses: 0 });
    return coupon;
  }

  /** The coupon, if this customer may use it on this day. */
  usable(code: string, email: string, day: Day): Coupon {
    const { coupon, users, uses } = this.#entry(code);
    if (!isWithin(day, coupon.firstDay, coupon.lastDay)) {
      throw new ShopError("coupon-dates", `${coupon.code} is not valid today.`);
    }
    if (coupon.maxUses !== null && uses >= coupon.maxUses) {
      throw new ShopError("coupon-spent", `${coupon.code} has been used up.`);
    }
    if (coupon.oncePerCustomer && users.has(email)) {
      throw new ShopError("coupon-spent", `You have used ${coupon.code} before.`);
    }
    return coupon;
  }

  redeem(code: string, email: string): void {
    const entry = this.#entry(code);
    entry.uses += 1;
    entry.users.add(email);
  }

  release(code: string): void {
    this.#entry(code).uses -= 1;
  }

  uses(code: string): number {
    return this.#entry(code).uses;
  }

  #entry(code: string): Entry {
    const entry = this.#entries.get(codeKey(code));
    if (!entry) throw new ShopError("unknown-coupon", `There is no coupon ${code}.`);
    return entry;
  }
}
