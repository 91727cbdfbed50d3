import { addDays } from "./days.ts";
import { blockersOf, findTask } from "./queries.ts";
import { fail, ok, type Result } from "./result.ts";
import { tidyTag } from "./tags.ts";
import { type Changes, type Draft, newTask, type Task, type Tasks, withChanges } from "./task.ts";
import { checkChanges } from "./validation.ts";

function replaced(tasks: Tasks, task: Task): Tasks {
  return tasks.map((each) => (each.id === task.id ? task : each));
}

/** The tasks, with a new one at the end. */
export function addTask(tasks: Tasks, id: string, draft: Draft): Result<Tasks> {
  const blank = newTask(id, { title: "" });
  const checked = checkChanges(tasks, blank, { ...draft, title: draft?.title ?? "" });
  return checked.ok ? ok([...tasks, withChanges(blank, checked.value)]) : checked;
}

/** The tasks, with some details of one of them changed. */
export function updateTask(tasks: Tasks, id: string, changes: Changes): Result<Tasks> {
  const found = findTask(tasks, id);
  if (!found.ok) return found;
  const checked = checkChanges(tasks, found.value, { ...changes });
  return checked.ok ? ok(replaced(tasks, withChanges(found.value, checked.value))) : checked;
}

/** The tasks, with one finished. If it repeats, its successor gets `successorId`. */
export function completeTask(tasks: Tasks, id: string, successorId: string): Result<Tasks> {
  const found = findTask(tasks, id);
  if (!found.ok) return found;
  const task = found.value;
  if (task.done) return ok(tasks);
  const [blocker] = blockersOf(tasks, task);
  if (blocker) return fail("still-waiting", `"${blocker.title}" has to be done first.`);

  const finished = replaced(tasks, { ...task, done: true, repeatDays: null });
  if (task.repeatDays === null) return ok(finished);
  const due = task.due === null ? null : addDays(task.due, task.repeatDays);
  return ok([...finished, newTask(successorId, { ...task, due, waitsFor: [] })]);
}

/** The tasks, with one open again. */
export function reopenTask(tasks: Tasks, id: string): Result<Tasks> {
  const found = findTask(tasks, id);
  if (!found.ok) return found;
  return ok(replaced(tasks, { ...found.value, done: false }));
}

/** The tasks, with an open copy of one at the end. */
export function copyTask(tasks: Tasks, id: string, copyId: string): Result<Tasks> {
  const found = findTask(tasks, id);
  if (!found.ok) return found;
  return ok([...tasks, newTask(copyId, found.value)]);
}

/** The tasks without this one, and with nothing waiting for it. */
export function removeTask(tasks: Tasks, id: string): Result<Tasks> {
  const found = findTask(tasks, id);
  if (!found.ok) return found;
  const released = (task: Task) =>
    withChanges(task, { waitsFor: task.waitsFor.filter((other) => other !== id) });
  return ok(tasks.filter((task) => task.id !== id).map(released));
}

/** The tasks, with a tag renamed wherever it is used. */
export function renameTag(tasks: Tasks, from: string, to: string): Result<Tasks> {
  const old = tidyTag(from);
  if (!tasks.some((task) => task.tags.includes(old))) {
    return fail("no-such-tag", `No task is tagged ${old}.`);
  }
  if (typeof to !== "string" || tidyTag(to) === "") {
    return fail("bad-input", "tags must be texts, none of them empty.");
  }
  const renamed = (task: Task) =>
    withChanges(task, { tags: task.tags.map((tag) => (tag === old ? to : tag)) });
  return ok(tasks.map(renamed));
}
