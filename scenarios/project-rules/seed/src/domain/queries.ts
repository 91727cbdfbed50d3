import { fail, ok, type Result } from "./result.ts";
import { tidyTag } from "./tags.ts";
import { PRIORITIES, type Task, type Tasks } from "./task.ts";

/** The task with this id. */
export function findTask(tasks: Tasks, id: string): Result<Task> {
  const task = tasks.find((each) => each.id === id);
  return task ? ok(task) : fail("no-such-task", `There is no task ${id}.`);
}

/** The open tasks that this one waits for. */
export function blockersOf(tasks: Tasks, task: Task): Task[] {
  return tasks.filter((other) => !other.done && task.waitsFor.includes(other.id));
}

/** What can and should be done by `day`, most pressing first. */
export function agendaFor(tasks: Tasks, day: string): Task[] {
  const rank = (task: Task) => PRIORITIES.indexOf(task.priority);
  return tasks
    .filter((task) => !task.done && task.due !== null && task.due <= day)
    .filter((task) => blockersOf(tasks, task).length === 0)
    .sort((a, b) => rank(b) - rank(a) || (a.due ?? "").localeCompare(b.due ?? ""));
}

/** The tasks whose title or tags hold every one of the words. */
export function searchTasks(tasks: Tasks, words: string): Task[] {
  const wanted = words.split(/\s+/).map(tidyTag);
  return tasks.filter((task) => {
    const text = [task.title, ...task.tags].join(" ").toLowerCase();
    return wanted.every((word) => text.includes(word));
  });
}
