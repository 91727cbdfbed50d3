import { ShopError } from "./errors.ts";

/** A calendar day, written YYYY-MM-DD. Days compare correctly as text. */
export type Day = string;

/** A point in time, as ISO 8601 text with an offset. */
export type Moment = string;

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const SHOP_OFFSET_MS = HOUR_MS;

function millisecondsOf(moment: Moment): number {
  const time = Date.parse(moment);
  if (Number.isNaN(time) || !/(Z|[+-]\d\d:\d\d)$/.test(moment)) {
    throw new ShopError("invalid", `${moment} is not a moment with an offset.`);
  }
  return time;
}

/** The moment in UTC, which is how it is stored. */
export function requireMoment(moment: Moment): Moment {
  return new Date(millisecondsOf(moment)).toISOString();
}

/** The day, if there is such a day. */
export function requireDay(day: Day): Day {
  const time = Date.parse(`${day}T00:00:00Z`);
  if (Number.isNaN(time) || new Date(time).toISOString().slice(0, 10) !== day) {
    throw new ShopError("invalid", `${day} is not a day.`);
  }
  return day;
}

/** The day that it is in the shop at this moment. */
export function shopDay(moment: Moment): Day {
  return new Date(millisecondsOf(moment) + SHOP_OFFSET_MS).toISOString().slice(0, 10);
}

/** How many days `later` is after `earlier`. */
export function daysBetween(earlier: Moment, later: Moment): number {
  return Math.floor((millisecondsOf(later) - millisecondsOf(earlier)) / DAY_MS);
}

/** Whether the day lies in a period. An end that is null is open. */
export function isWithin(day: Day, first: Day | null, last: Day | null): boolean {
  return (first === null || first <= day) && (last === null || day <= last);
}
