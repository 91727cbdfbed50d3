import type { Span } from "./time.ts";

/**
 * The earliest span that is as long as `wanted`, starts no earlier, and stays `gap` milliseconds
 * clear of all that are taken. Those must be in order of their start.
 */
export function firstFit(wanted: Span, taken: readonly Span[], gap: number): Span {
  const length = wanted.end - wanted.start;
  let start = wanted.start;
  for (const other of taken) {
    if (start < other.end + gap && other.start < start + length + gap) start = other.end + gap;
  }
  return { start, end: start + length };
}
