import { quoteFare, type Route } from "./pricing.ts";

/**
 * @deprecated See 0002-quote-fare.md.
 */
export type FareOpts = { route: Route; pax: number; bicycles?: number };

/**
 * @deprecated See 0002-quote-fare.md.
 */
export const calcFare = (old: FareOpts) =>
  quoteFare({ route: old.route, passengers: old.pax, bicycles: old.bicycles });
