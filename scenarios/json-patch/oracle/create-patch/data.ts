import assert from "node:assert/strict";

/** The value, frozen at every depth, so that code which changes its input fails. */
export function frozen<T>(value: T): T {
  if (typeof value === "object" && value !== null) Object.values(value).forEach(frozen);
  return Object.freeze(value);
}

/** Compares as JSON does: neither the order of members nor an object's prototype matters. */
export function assertSameJson(actual: unknown, expected: unknown): void {
  assert.deepEqual(structuredClone(actual), expected);
}
