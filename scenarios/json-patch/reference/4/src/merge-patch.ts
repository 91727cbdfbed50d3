import { isObject, type Json } from "./json.ts";

/**
 * The document after an RFC 7386 merge patch. It may share parts with the arguments, which are
 * never changed.
 */
export function applyMergePatch(document: Json, patch: Json): Json {
  if (!isObject(patch)) return patch;
  // A Map, because assigning to "__proto__" on an object would not make a member.
  const members = new Map(isObject(document) ? Object.entries(document) : []);
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) members.delete(name);
    else members.set(name, applyMergePatch(members.get(name) ?? null, value));
  }
  return Object.fromEntries(members);
}
