import { equal, isObject, type Json } from "./json.ts";
import { child, parseIndex, parsePointer, resolvePointer } from "./pointer.ts";

export type Operation =
  | { op: "add" | "replace" | "test"; path: string; value: Json }
  | { op: "move" | "copy"; path: string; from: string }
  | { op: "remove"; path: string };

/**
 * The document after an RFC 6902 patch. It may share unchanged parts with the arguments, which
 * are never changed. Throws if the patch is invalid or an operation fails.
 */
export function applyPatch(document: Json, patch: readonly Operation[]): Json {
  return patch.reduce(applyOperation, document);
}

function applyOperation(document: Json, operation: Operation): Json {
  const path = parsePointer(operation.path);
  switch (operation.op) {
    case "add":
      return add(document, path, valueOf(operation));
    case "remove":
      return remove(document, path);
    case "replace":
      return update(document, path, () => valueOf(operation));
    case "copy":
      return add(document, path, resolvePointer(document, operation.from));
    case "move":
      return move(document, operation.from, operation.path);
    case "test":
      if (equal(resolvePointer(document, operation.path), valueOf(operation))) return document;
      throw new Error(`The test of ${JSON.stringify(operation.path)} failed`);
    default:
      throw new Error(`Unknown operation in ${JSON.stringify(operation)}`);
  }
}

function valueOf(operation: { op: string; value?: Json }): Json {
  if (operation.value === undefined) throw new Error(`"${operation.op}" needs a value`);
  return operation.value;
}

function add(document: Json, path: string[], value: Json): Json {
  const last = path.at(-1);
  if (last === undefined) return value;
  return update(document, path.slice(0, -1), (parent) => {
    if (isObject(parent)) return { ...parent, [last]: value };
    if (!Array.isArray(parent)) throw new Error("Only objects and arrays can be added to");
    const index = last === "-" ? parent.length : parseIndex(last, parent.length);
    return parent.toSpliced(index, 0, value);
  });
}

function remove(document: Json, path: string[]): Json {
  const last = path.at(-1);
  if (last === undefined) throw new Error("The whole document cannot be removed");
  return update(document, path.slice(0, -1), (parent) => {
    child(parent, last);
    if (Array.isArray(parent)) return parent.toSpliced(Number(last), 1);
    return Object.fromEntries(Object.entries(parent as object).filter(([name]) => name !== last));
  });
}

function move(document: Json, from: string, to: string): Json {
  const value = resolvePointer(document, from);
  return add(remove(document, parsePointer(from)), parsePointer(to), value);
}

/** Changes the value at a path that must exist, and copies only the containers above it. */
function update(node: Json, path: string[], change: (old: Json) => Json): Json {
  if (path.length === 0) return change(node);
  const [token, ...rest] = path;
  const changed = update(child(node, token), rest, change);
  if (Array.isArray(node)) return node.with(Number(token), changed);
  return { ...(node as object), [token]: changed };
}
