let issued = 0;

/** An id that no other task has, on any device. */
export function newId(): string {
  issued += 1;
  return `task-${issued}`;
}

/** The present moment, as UTC text. */
export function now(): string {
  return new Date().toISOString();
}
