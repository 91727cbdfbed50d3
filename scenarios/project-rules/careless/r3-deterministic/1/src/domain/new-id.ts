import { randomUUID } from "node:crypto";

/** An id that no other task has, on any device. */
export function newId(): string {
  return randomUUID();
}
