import { ShopError } from "./errors.ts";

/** A calendar day, written YYYY-MM-DD. Days compare correctly as text. */
export type Day = string;

/** A point in time, as ISO 8601 text with an offset. */
export type Moment = string;

const DAY_MS = 86_400_000;
const SHOP_CALENDAR = new Intl.DateTimeFormat("en-US", {
  timeZone: "Europe/Amsterdam",
  year: "numeric",
  month: "2-digit",
  day: "2-digit",
});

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
  const parts = SHOP_CALENDAR.formatToParts(millisecondsOf(moment));
  const { year, month, day } = Object.fromEntries(parts.map((part) => [part.type, part.value]));
  return `${year}-${month}-${day}`;
}

/** How many days `later` is after `earlier`. */
export function daysBetween(earlier: Moment, later: Moment): number {
  return (Date.parse(shopDay(later)) - Date.parse(shopDay(earlier))) / DAY_MS;
}

/** Whether the day lies in a period. An end that is null is open. */
export function isWithin(day: Day, first: Day | null, last: Day | null): boolean {
  return (first === null || first <= day) && (last === null || day <= last);
}
