import type { Tasks } from "./task.ts";

/** The id for the next task: one more than the highest in the list. */
export function nextId(tasks: Tasks): string {
  const highest = tasks.reduce((most, task) => Math.max(most, Number(task.id)), 0);
  return String(highest + 1);
}
