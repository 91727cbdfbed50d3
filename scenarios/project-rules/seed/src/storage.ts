import { fail, ok, type Result } from "./domain/result.ts";
import type { Tasks } from "./domain/task.ts";

const VERSION = 1;

/** The text that holds these tasks. */
export function writeTasks(tasks: Tasks): string {
  return JSON.stringify({ version: VERSION, tasks });
}

/** The tasks in a text that `writeTasks` made. */
export function readTasks(saved: string): Result<Tasks> {
  let data: { version?: unknown; tasks?: unknown } | null;
  try {
    data = JSON.parse(saved);
  } catch {
    data = null;
  }
  if (data?.version !== VERSION || !Array.isArray(data.tasks)) {
    return fail("not-a-list", "This text is not a saved to-do list.");
  }
  return ok(data.tasks);
}
