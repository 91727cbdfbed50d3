import type { Zone } from "./customers.ts";
import { ShopError } from "./errors.ts";
import type { Cents } from "./money.ts";

export interface Parcel {
  readonly zone: Zone;
  readonly grams: number;
  /** What the goods cost after all discounts, without VAT. */
  readonly goods: Cents;
  readonly express: boolean;
}

const BANDS = [
  { grams: 2_000, fees: { home: 495, abroad: 995 } },
  { grams: 10_000, fees: { home: 695, abroad: 1695 } },
];
const HEAVY_FEES = { home: 1295, abroad: 2995 };
const WAIVER: Cents = 5000;
const EXPRESS_FEE: Cents = 750;

/** What it costs to send the parcel, without VAT. */
export function deliveryFee(parcel: Parcel): Cents {
  return (isWaived(parcel) ? 0 : feeByWeight(parcel)) + expressFee(parcel);
}

function isWaived({ zone, goods }: Parcel): boolean {
  return zone === "home" && goods >= WAIVER;
}

function feeByWeight({ zone, grams }: Parcel): Cents {
  const band = BANDS.find((each) => grams <= each.grams);
  return (band?.fees ?? HEAVY_FEES)[zone];
}

function expressFee({ zone, express }: Parcel): Cents {
  if (!express) return 0;
  if (zone !== "home") throw new ShopError("no-express", "We do not send express abroad.");
  return EXPRESS_FEE;
}
