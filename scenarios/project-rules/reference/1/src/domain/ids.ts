import type { Tasks } from "./task.ts";

const NUMBERED = /^\d+$/;

/** The tasks, with each id from the days of numbering replaced wherever it is used. */
export function renewNumberedIds(tasks: Tasks, newId: () => string): Tasks {
  const numbered = tasks.filter((task) => NUMBERED.test(task.id));
  const renewed = new Map(numbered.map((task) => [task.id, newId()]));
  const current = (id: string) => renewed.get(id) ?? id;
  return tasks.map((task) => ({
    ...task,
    id: current(task.id),
    waitsFor: task.waitsFor.map(current),
  }));
}
