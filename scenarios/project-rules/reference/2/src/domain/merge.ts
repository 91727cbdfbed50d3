import type { Tasks } from "./task.ts";

/** Our tasks, each in its latest version, followed by those of theirs that we lack. */
export function mergeTasks(ours: Tasks, theirs: Tasks): Tasks {
  const merged = new Map(ours.map((task) => [task.id, task]));
  for (const task of theirs) {
    const own = merged.get(task.id);
    if (!own || (task.updatedAt ?? "") > (own.updatedAt ?? "")) merged.set(task.id, task);
  }
  return [...merged.values()];
}
