// A strict RFC 6902 applier, so that no patch is judged by the code that made it.

import assert from "node:assert/strict";

export interface Operation {
  op: string;
  path: string;
  from?: string;
  value?: unknown;
}

type Place = [parent: any, key: string];

/** The patched document. Throws if the patch is invalid or fails. */
export function apply(document: unknown, patch: Operation[]): unknown {
  assert.ok(Array.isArray(patch), "The patch is not an array.");
  // The box gives the root a parent, like every other value.
  const box = { root: structuredClone(document) };
  for (const operation of structuredClone(patch)) {
    const { op, path, from } = operation;
    const given = () => read([operation, "value"]);
    if (op === "add") put(locate(box, path), given());
    else if (op === "remove") take(locate(box, path));
    else if (op === "test") assert.deepEqual(read(locate(box, path)), given());
    else if (op === "copy") put(locate(box, path), structuredClone(read(locate(box, from))));
    else if (op === "replace" || op === "move") {
      assert.ok(op !== "move" || !path.startsWith(`${from}/`), "A value was moved into itself.");
      const old = take(locate(box, op === "move" ? from : path));
      put(locate(box, path), op === "move" ? old : given());
    } else assert.fail(`There is no operation ${op}.`);
  }
  return read([box, "root"]);
}

function locate(box: object, pointer: string | undefined): Place {
  assert.match(pointer as string, /^(\/([^~/]|~[01])*)*$/);
  let place: Place = [box, "root"];
  for (const token of pointer!.split("/").slice(1)) {
    const parent = read(place);
    assert.ok(typeof parent === "object" && parent !== null, `${pointer} leads into a scalar.`);
    if (Array.isArray(parent)) assert.match(token, /^(-|0|[1-9]\d*)$/);
    place = [parent, token.replace(/~[01]/g, (escape) => (escape === "~0" ? "~" : "/"))];
  }
  return place;
}

function read([parent, key]: Place): unknown {
  assert.ok(Object.hasOwn(parent, key), `Nothing is at ${key}.`);
  return parent[key];
}

function take([parent, key]: Place): unknown {
  const value = read([parent, key]);
  if (Array.isArray(parent)) parent.splice(Number(key), 1);
  else delete parent[key];
  return value;
}

function put([parent, key]: Place, value: unknown): void {
  if (Array.isArray(parent)) {
    const index = key === "-" ? parent.length : Number(key);
    assert.ok(index <= parent.length, `${key} is past the end.`);
    parent.splice(index, 0, value);
  } else {
    const member = { value, enumerable: true, writable: true, configurable: true };
    Object.defineProperty(parent, key, member);
  }
}
