export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** ISO 8601 times. The end is not part of the period. */
export interface Period {
  start: string;
  end: string;
}

/** A period in milliseconds since 1970. */
export interface Span {
  start: number;
  end: number;
}

const ISO = /^(\d{4}-\d\d-\d\d)T\d\d:\d\d:\d\d(?:\.\d{1,3})?(?:Z|[+-]\d\d:\d\d)$/;

/** The moment that the text names. Throws unless it is a real time with a zone. */
export function readTime(text: string): number {
  const date = ISO.exec(text)?.[1];
  const time = Date.parse(text);
  // Date.parse takes 30 February for a day in March.
  if (!date || Number.isNaN(time) || !new Date(date).toISOString().startsWith(date)) {
    throw new Error(`${text} is not a valid time with a zone.`);
  }
  return time;
}

/** Throws unless both times are valid and the end is after the start. */
export function readPeriod({ start, end }: Period): Span {
  const span = { start: readTime(start), end: readTime(end) };
  if (span.end <= span.start) throw new Error(`The end ${end} is not after the start ${start}.`);
  return span;
}

/** The span as it is shown to callers, in UTC. */
export function writePeriod({ start, end }: Span): Period {
  return { start: new Date(start).toISOString(), end: new Date(end).toISOString() };
}
