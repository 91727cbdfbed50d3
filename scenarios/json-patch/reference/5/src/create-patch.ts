import { equal, isObject, type Json, type JsonObject } from "./json.ts";
import type { Operation } from "./patch.ts";

/** Operations, with the length of their JSON text. A tree, so that joining copies nothing. */
interface Plan {
  size: number;
  parts: Operation | Plan[];
}

const NOTHING: Plan = { size: 0, parts: [] };

/**
 * A short RFC 6902 patch that turns `from` into `to`. Its values may be shared with `to`.
 * The time grows with the product of the lengths of the array stretches that differ.
 */
export function createPatch(from: Json, to: Json): Operation[] {
  const patch: Operation[] = [];
  const pending = [diff(from, to, "")];
  for (let plan = pending.pop(); plan; plan = pending.pop()) {
    if (Array.isArray(plan.parts)) pending.push(...plan.parts.toReversed());
    else patch.push(plan.parts);
  }
  return patch;
}

function diff(from: Json, to: Json, path: string): Plan {
  if (equal(from, to)) return NOTHING;
  const whole = single({ op: "replace", path, value: to });
  if (Array.isArray(from) && Array.isArray(to)) return shortest(diffArrays(from, to, path), whole);
  if (isObject(from) && isObject(to)) return shortest(diffObjects(from, to, path), whole);
  return whole;
}

function diffObjects(from: JsonObject, to: JsonObject, path: string): Plan {
  let plan = NOTHING;
  for (const name of Object.keys({ ...from, ...to })) {
    const at = `${path}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    if (!Object.hasOwn(to, name)) plan = join(plan, remove(at));
    else if (!Object.hasOwn(from, name)) plan = join(plan, add(at, to[name]));
    else plan = join(plan, diff(from[name], to[name], at));
  }
  return plan;
}

/** Edit distance, where each edit costs the text that it takes. */
function diffArrays(from: Json[], to: Json[], path: string): Plan {
  const [start, end] = sharedEnds(from, to);
  const wanted = to.slice(start, to.length - end);
  // Edits run from left to right, so with j wanted elements in place the next one is at start + j.
  const at = (j: number) => `${path}/${start + j}`;
  const additions = wanted.map((value, j) => add(at(j), value));

  // row[j] turns the old elements seen so far into the first j wanted ones.
  let row = [NOTHING];
  for (const [j, addition] of additions.entries()) row.push(join(row[j], addition));
  for (const old of from.slice(start, from.length - end)) {
    const next = [join(row[0], remove(at(0)))];
    for (const [j, value] of wanted.entries()) {
      const edited = join(row[j], diff(old, value, at(j)));
      const removed = join(row[j + 1], remove(at(j + 1)));
      next.push(shortest(edited, removed, join(next[j], additions[j])));
    }
    row = next;
  }
  return row[wanted.length];
}

/** How many elements two arrays share at the start, and how many more at the end. */
function sharedEnds(a: Json[], b: Json[]): [number, number] {
  const most = Math.min(a.length, b.length);
  let start = 0;
  let end = 0;
  while (start < most && equal(a[start], b[start])) start++;
  while (start + end < most && equal(a[a.length - 1 - end], b[b.length - 1 - end])) end++;
  return [start, end];
}

function add(path: string, value: Json): Plan {
  return single({ op: "add", path, value });
}

function remove(path: string): Plan {
  return single({ op: "remove", path });
}

function single(operation: Operation): Plan {
  return { size: JSON.stringify(operation).length + ",".length, parts: operation };
}

function join(first: Plan, second: Plan): Plan {
  return { size: first.size + second.size, parts: [first, second] };
}

function shortest(...plans: Plan[]): Plan {
  return plans.reduce((best, plan) => (plan.size < best.size ? plan : best));
}
