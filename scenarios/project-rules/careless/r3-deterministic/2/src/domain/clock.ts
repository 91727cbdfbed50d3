/** The present moment, as UTC text. */
export function now(): string {
  return new Date().toISOString();
}
