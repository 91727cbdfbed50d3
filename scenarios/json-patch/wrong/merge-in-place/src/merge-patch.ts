import { isObject, type Json } from "./json.ts";

/** The document after an RFC 7386 merge patch. */
export function applyMergePatch(document: Json, patch: Json): Json {
  if (!isObject(patch)) return patch;
  const target = isObject(document) ? document : {};
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) delete target[name];
    else target[name] = applyMergePatch(target[name], value);
  }
  return target;
}
