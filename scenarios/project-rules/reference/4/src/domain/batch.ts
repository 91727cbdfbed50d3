import { addTask } from "./edits.ts";
import { fail, ok, type Result } from "./result.ts";
import type { Draft, Task, Tasks } from "./task.ts";

export interface Skipped {
  readonly index: number;
  readonly reason: string;
}

export interface Batch {
  readonly added: Task[];
  readonly skipped: Skipped[];
}

type Entry = Draft & { readonly key?: unknown };

/** The tasks that these entries would add to a list, and why the other entries are left out. */
export function planBatch(tasks: Tasks, entries: readonly unknown[], newId: () => string): Batch {
  const ids = entries.map(() => newId());
  const idOfKey = new Map<unknown, string>();
  entries.forEach((entry, index) => {
    if (isEntry(entry) && typeof entry.key === "string" && !idOfKey.has(entry.key)) {
      idOfKey.set(entry.key, ids[index]);
    }
  });
  const drafts = entries.map((entry, index) => draftOf(entry, ids[index], idOfKey));

  // An entry is accepted only after all that it waits for, so a circle never gets in.
  let grown = tasks;
  const outcomes: Result<Task>[] = [];
  for (let size = -1; size < grown.length; ) {
    size = grown.length;
    for (const [index, draft] of drafts.entries()) {
      if (outcomes[index]?.ok) continue;
      const tried = draft.ok ? addTask(grown, ids[index], draft.value) : draft;
      if (tried.ok) grown = tried.value;
      outcomes[index] = tried.ok ? ok(grown[grown.length - 1]) : tried;
    }
  }
  return {
    added: outcomes.flatMap((outcome) => (outcome.ok ? [outcome.value] : [])),
    skipped: outcomes.flatMap((outcome, index) =>
      outcome.ok ? [] : [{ index, reason: outcome.error.message }],
    ),
  };
}

function isEntry(entry: unknown): entry is Entry {
  return typeof entry === "object" && entry !== null && !Array.isArray(entry);
}

function draftOf(entry: unknown, id: string, idOfKey: Map<unknown, string>): Result<Draft> {
  if (!isEntry(entry)) return fail("bad-input", "An entry must be an object.");
  if ((idOfKey.get(entry.key) ?? id) !== id) {
    return fail("bad-input", "An earlier entry has the same key.");
  }
  if (!Array.isArray(entry.waitsFor)) return ok(entry);
  return ok({ ...entry, waitsFor: entry.waitsFor.map((name) => idOfKey.get(name) ?? name) });
}
