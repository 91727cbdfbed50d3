import type { Tasks } from "./task.ts";

/** Our tasks, followed by those of theirs that we lack. */
export function mergeTasks(ours: Tasks, theirs: Tasks): Tasks {
  const known = new Set(ours.map((task) => task.id));
  return [...ours, ...theirs.filter((task) => !known.has(task.id))];
}
