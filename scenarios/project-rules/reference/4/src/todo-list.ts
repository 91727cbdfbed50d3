import { type Batch, planBatch } from "./domain/batch.ts";
import * as edits from "./domain/edits.ts";
import { renewNumberedIds } from "./domain/ids.ts";
import { mergeTasks } from "./domain/merge.ts";
import { agendaFor, findTask, searchTasks } from "./domain/queries.ts";
import { ok, type Result } from "./domain/result.ts";
import type { Changes, Draft, Task, Tasks } from "./domain/task.ts";
import { stamped, withUnknownTimes } from "./domain/times.ts";
import { readTasks, writeTasks } from "./storage.ts";
import { newId, now } from "./system.ts";

export interface TodoList {
  add(draft: Draft): Result<Task>;
  addBatch(entries: readonly unknown[]): Batch;
  get(id: string): Task | undefined;
  all(): Task[];
  update(id: string, changes: Changes): Result<Task>;
  complete(id: string): Result<Task>;
  reopen(id: string): Result<Task>;
  copy(id: string): Result<Task>;
  remove(id: string): Result<void>;
  renameTag(from: string, to: string): Result<void>;
  agenda(day: string): Task[];
  search(words: string): Task[];
  merge(saved: string): Result<void>;
  save(): string;
}

/** A list with no tasks. */
export function createTodoList(): TodoList {
  return listOf([]);
}

/** The list that `save` turned into this text. */
export function openTodoList(saved: string): Result<TodoList> {
  const read = tasksIn(saved);
  return read.ok ? ok(listOf(read.value)) : read;
}

function tasksIn(saved: string): Result<Tasks> {
  const read = readTasks(saved);
  return read.ok ? ok(renewNumberedIds(withUnknownTimes(read.value), newId)) : read;
}

function listOf(initial: Tasks): TodoList {
  let tasks = initial;

  function keep(edited: Result<Tasks>): Result<void> {
    if (!edited.ok) return edited;
    tasks = stamped(tasks, edited.value, now());
    return ok(undefined);
  }

  function keepAndFind(id: string, edited: Result<Tasks>): Result<Task> {
    const kept = keep(edited);
    return kept.ok ? findTask(tasks, id) : kept;
  }

  return {
    add(draft) {
      const id = newId();
      return keepAndFind(id, edits.addTask(tasks, id, draft));
    },
    addBatch(entries) {
      const { added, skipped } = planBatch(tasks, entries, newId);
      keep(ok([...tasks, ...added]));
      return { added: tasks.slice(tasks.length - added.length), skipped };
    },
    get: (id) => tasks.find((task) => task.id === id),
    all: () => [...tasks],
    update: (id, changes) => keepAndFind(id, edits.updateTask(tasks, id, changes)),
    complete: (id) => keepAndFind(id, edits.completeTask(tasks, id, newId())),
    reopen: (id) => keepAndFind(id, edits.reopenTask(tasks, id)),
    copy(id) {
      const copyId = newId();
      return keepAndFind(copyId, edits.copyTask(tasks, id, copyId));
    },
    remove: (id) => keep(edits.removeTask(tasks, id)),
    renameTag: (from, to) => keep(edits.renameTag(tasks, from, to)),
    agenda: (day) => agendaFor(tasks, day),
    search: (words) => searchTasks(tasks, words),
    merge(saved) {
      const theirs = tasksIn(saved);
      if (!theirs.ok) return theirs;
      tasks = mergeTasks(tasks, theirs.value);
      return ok(undefined);
    },
    save: () => writeTasks(tasks),
  };
}
