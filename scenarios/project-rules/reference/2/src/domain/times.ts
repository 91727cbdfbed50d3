import { isDeepStrictEqual } from "node:util";
import type { Tasks } from "./task.ts";

/** The tasks after an edit, with `moment` on those that it created or made different. */
export function stamped(before: Tasks, after: Tasks, moment: string): Tasks {
  const earlier = new Map(before.map((task) => [task.id, task]));
  return after.map((task) => {
    const was = earlier.get(task.id);
    if (!was) return { ...task, createdAt: moment, updatedAt: moment };
    return isDeepStrictEqual(was, task) ? task : { ...task, updatedAt: moment };
  });
}

/** The tasks, with null for each time that was never saved. */
export function withUnknownTimes(tasks: Tasks): Tasks {
  return tasks.map((task) => ({
    ...task,
    createdAt: task.createdAt ?? null,
    updatedAt: task.updatedAt ?? null,
  }));
}
