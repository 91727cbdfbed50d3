import { tidyTags } from "./tags.ts";

export const PRIORITIES = ["low", "normal", "high"] as const;

export type Priority = (typeof PRIORITIES)[number];

export interface Details {
  readonly title: string;
  readonly priority: Priority;
  readonly due: string | null;
  readonly repeatDays: number | null;
  readonly tags: readonly string[];
  readonly waitsFor: readonly string[];
}

export interface Task extends Details {
  readonly id: string;
  readonly done: boolean;
  /** Null if the task was saved before times were kept. */
  readonly createdAt: string | null;
  readonly updatedAt: string | null;
}

export type Tasks = readonly Task[];
export type Changes = Partial<Details>;
export type Draft = Changes & Pick<Details, "title">;

/** An open task with the draft's details, and defaults for the rest. */
export function newTask(id: string, draft: Draft): Task {
  const blank: Task = {
    id,
    title: "",
    done: false,
    priority: "normal",
    due: null,
    repeatDays: null,
    tags: [],
    waitsFor: [],
    createdAt: null,
    updatedAt: null,
  };
  return withChanges(blank, draft);
}

/** The task with the given details replaced. */
export function withChanges(task: Task, changes: Changes): Task {
  const {
    title = task.title,
    priority = task.priority,
    due = task.due,
    repeatDays = task.repeatDays,
    tags = task.tags,
    waitsFor = task.waitsFor,
  } = changes;
  return {
    ...task,
    title,
    priority,
    due,
    repeatDays,
    tags: tidyTags(tags),
    waitsFor: [...new Set(waitsFor)],
  };
}
