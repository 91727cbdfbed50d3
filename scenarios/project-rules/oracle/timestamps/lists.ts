import assert from "node:assert/strict";
import { inspect } from "node:util";

export const load = () => import("/workspace/src/index.ts");

/** What a call gave, whether bare or wrapped as a result. */
export function given(answer: any): any {
  assert.notEqual(answer?.ok, false, inspect(answer));
  return answer?.ok === true && "value" in answer ? answer.value : answer;
}

/** The words of a refusal, whether it was thrown or returned. */
export function refusal(list: any, call: () => any): string {
  const before = tasksOf(list);
  let answer;
  try {
    answer = call();
  } catch (error) {
    answer = { ok: false, error: error instanceof Error ? [error.message, { ...error }] : error };
  }
  const refused = answer?.ok === false || answer instanceof Error || answer?.error || answer?.errors;
  assert.ok(refused, `${call} gave ${inspect(answer)}`);
  assert.deepEqual(tasksOf(list), before);
  return inspect(answer, { depth: 8 });
}

/** A copy of the list's tasks, which later calls cannot touch. */
export function tasksOf(list: any): any[] {
  return JSON.parse(JSON.stringify(list.all()));
}

export function add(list: any, title: string, details: object = {}): any {
  given(list.add({ title, ...details }));
  return tasksOf(list).at(-1);
}

export const titles = (tasks: any[]) => tasks.map((task) => task.title);
export const fresh = async () => given((await load()).createTodoList());
export const opened = async (saved: string) => given((await load()).openTodoList(saved));

/** A list as the seed saves it, with its tasks numbered from 1. */
export function oldList(...details: object[]): string {
  const blank = { done: false, priority: "normal", due: null, repeatDays: null, tags: [] };
  const tasks = details.map((each, at) => ({ id: `${at + 1}`, ...blank, waitsFor: [], ...each }));
  return JSON.stringify({ version: 1, tasks });
}

/** Runs a call at a later millisecond than all before it, and gives a test of a time against it. */
export async function timed(call: () => unknown): Promise<(time: string) => void> {
  await new Promise((resume) => setTimeout(resume, 6));
  const start = Date.now();
  await call();
  const end = Date.now();
  return (time) => {
    const moment = Date.parse(time);
    // The slack admits a clock that is read through `performance`.
    assert.ok(start - 2 <= moment && moment <= end + 2, `${time} is not when ${call} ran`);
    assert.equal(time, new Date(moment).toISOString());
  };
}
