import type { Batch } from "./domain/batch.ts";
import { readEntries } from "./domain/entries.ts";
import { ok, type Result } from "./domain/result.ts";
import type { TodoList } from "./todo-list.ts";

export function importTasks(list: TodoList, text: string): Result<Batch> {
  const entries = readEntries(text);
  return entries.ok ? ok(list.addBatch(entries.value)) : entries;
}
