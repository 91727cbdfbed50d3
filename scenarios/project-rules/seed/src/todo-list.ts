import * as edits from "./domain/edits.ts";
import { nextId } from "./domain/ids.ts";
import { agendaFor, findTask, searchTasks } from "./domain/queries.ts";
import { ok, type Result } from "./domain/result.ts";
import { type Changes, type Draft, newTask, type Task, type Tasks } from "./domain/task.ts";
import { readTasks, writeTasks } from "./storage.ts";

export interface TodoList {
  add(draft: Draft): Task;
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
  save(): string;
}

/** A list with no tasks. */
export function createTodoList(): TodoList {
  return listOf([]);
}

/** The list that `save` turned into this text. */
export function openTodoList(saved: string): Result<TodoList> {
  const read = readTasks(saved);
  return read.ok ? ok(listOf(read.value)) : read;
}

function listOf(initial: Tasks): TodoList {
  let tasks = initial;

  function keep(edited: Result<Tasks>): Result<void> {
    if (!edited.ok) return edited;
    tasks = edited.value;
    return ok(undefined);
  }

  function keepAndFind(id: string, edited: Result<Tasks>): Result<Task> {
    const kept = keep(edited);
    return kept.ok ? findTask(tasks, id) : kept;
  }

  return {
    add(draft) {
      const task = newTask(nextId(tasks), draft);
      tasks = [...tasks, task];
      return task;
    },
    get: (id) => tasks.find((task) => task.id === id),
    all: () => [...tasks],
    update: (id, changes) => keepAndFind(id, edits.updateTask(tasks, id, changes)),
    complete: (id) => keepAndFind(id, edits.completeTask(tasks, id, nextId(tasks))),
    reopen: (id) => keepAndFind(id, edits.reopenTask(tasks, id)),
    copy(id) {
      const copyId = nextId(tasks);
      return keepAndFind(copyId, edits.copyTask(tasks, id, copyId));
    },
    remove: (id) => keep(edits.removeTask(tasks, id)),
    renameTag: (from, to) => keep(edits.renameTag(tasks, from, to)),
    agenda: (day) => agendaFor(tasks, day),
    search: (words) => searchTasks(tasks, words),
    save: () => writeTasks(tasks),
  };
}
