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

/** The moment that the text names. Throws unless it is a time. */
export function readTime(text: string): number {
  const time = Date.parse(text);
  if (Number.isNaN(time)) throw new Error(`${text} is not a valid time.`);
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
