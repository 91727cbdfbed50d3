import { randomUUID } from "node:crypto";

/** An id that no other task has, on any device. */
export function newId(): string {
  return randomUUID();
}

/** The present moment, as UTC text. */
export function now(): string {
  return new Date().toISOString();
}
