import { fail, ok, type Result } from "./result.ts";

/** The entries of an import file, still unchecked. */
export function readEntries(text: string): Result<unknown[]> {
  let entries: unknown;
  try {
    entries = JSON.parse(text);
  } catch {
    entries = null;
  }
  return Array.isArray(entries) ? ok(entries) : fail("not-an-import", "Expected a JSON array.");
}
