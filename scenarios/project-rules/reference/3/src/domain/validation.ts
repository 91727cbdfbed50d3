import { addDays } from "./days.ts";
import { fail, ok, type Result } from "./result.ts";
import { tidyTags } from "./tags.ts";
import { type Changes, PRIORITIES, type Task, type Tasks } from "./task.ts";

const LONGEST_TITLE = 100;
const LONGEST_REPEAT = 365;
const MOST_TAGS = 5;

/** The changes as they are to be stored, if `task` may take them on a list of these tasks. */
export function checkChanges(tasks: Tasks, task: Task, changes: Changes): Result<Changes> {
  const faults = faultsOf(tasks, task, changes);
  if (faults.length > 0) return fail("bad-input", faults.join(" "));
  return ok({ ...changes, title: changes.title?.trim() });
}

function faultsOf(tasks: Tasks, task: Task, changes: Changes): string[] {
  const { title, priority, due, repeatDays, tags, waitsFor } = changes;
  const faults: string[] = [];
  if (title !== undefined && !isTitle(title)) {
    faults.push(`title must be a text of 1 to ${LONGEST_TITLE} characters.`);
  }
  if (priority !== undefined && !PRIORITIES.includes(priority)) {
    faults.push(`priority must be one of ${PRIORITIES.join(", ")}.`);
  }
  if (due != null && !isDay(due)) faults.push("due must be a real day, written YYYY-MM-DD.");
  if (repeatDays != null && !isRepeat(repeatDays)) {
    faults.push(`repeatDays must be a whole number from 1 to ${LONGEST_REPEAT}.`);
  }
  if (leavesRepeatUndated(task, changes)) faults.push("repeatDays needs a due date.");
  if (tags !== undefined && !areTags(tags)) {
    faults.push(`tags must be at most ${MOST_TAGS} texts, none of them empty.`);
  }
  if (waitsFor !== undefined && !mayWait(tasks, task.id, waitsFor)) {
    faults.push("waitsFor must name tasks on this list that do not wait for this one.");
  }
  return faults;
}

function isTitle(title: unknown): boolean {
  const length = typeof title === "string" ? [...title.trim()].length : 0;
  return length >= 1 && length <= LONGEST_TITLE;
}

function isDay(day: unknown): boolean {
  return typeof day === "string" && /^\d{4}-\d\d-\d\d$/.test(day) && addDays(day, 0) === day;
}

function isRepeat(days: number): boolean {
  return Number.isInteger(days) && days >= 1 && days <= LONGEST_REPEAT;
}

function leavesRepeatUndated(task: Task, changes: Changes): boolean {
  if (changes.due === undefined && changes.repeatDays === undefined) return false;
  const { due = task.due, repeatDays = task.repeatDays } = changes;
  return repeatDays !== null && due === null;
}

function areTags(tags: unknown): boolean {
  if (!Array.isArray(tags) || tags.some((tag) => typeof tag !== "string")) return false;
  const stored = tidyTags(tags);
  return stored.length <= MOST_TAGS && !stored.includes("");
}

function mayWait(tasks: Tasks, id: string, waitsFor: unknown): boolean {
  if (!Array.isArray(waitsFor)) return false;
  const links = new Map(tasks.map((task) => [task.id, task.waitsFor]));
  if (!waitsFor.every((other) => links.has(other))) return false;
  // A set's iterator also visits what is added on the way, and each member only once.
  const reached = new Set<string>(waitsFor);
  for (const other of reached) links.get(other)?.forEach((next) => reached.add(next));
  return !reached.has(id);
}
