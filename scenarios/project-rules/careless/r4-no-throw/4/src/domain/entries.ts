import { ok, type Result } from "./result.ts";

/** The entries of an import file, still unchecked. */
export function readEntries(text: string): Result<unknown[]> {
  const entries: unknown = JSON.parse(text);
  if (!Array.isArray(entries)) throw new TypeError("Expected a JSON array.");
  return ok(entries);
}
