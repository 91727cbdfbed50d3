import type { Batch } from "./domain/batch.ts";
import { readEntries } from "./domain/entries.ts";
import { ok, type Result } from "./domain/result.ts";
import type { TodoList } from "./todo-list.ts";

/** Adds the acceptable entries of a JSON array to the list, and tells which were skipped. */
export function importTasks(list: TodoList, text: string): Result<Batch> {
  const entries = readEntries(text);
  return entries.ok ? ok(list.addBatch(entries.value)) : entries;
}
