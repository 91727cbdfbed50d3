import { equal, isObject, type Json } from "./json.ts";
import type { Operation } from "./patch.ts";

/** An RFC 6902 patch that turns `from` into `to`. */
export function createPatch(from: Json, to: Json, path = ""): Operation[] {
  if (equal(from, to)) return [];
  if (Array.isArray(from) && Array.isArray(to)) {
    const shared = Math.min(from.length, to.length);
    return [
      ...to.slice(0, shared).flatMap((value, i) => createPatch(from[i], value, `${path}/${i}`)),
      ...from.slice(shared).map((): Operation => ({ op: "remove", path: `${path}/${shared}` })),
      ...to.slice(shared).map((value): Operation => ({ op: "add", path: `${path}/-`, value })),
    ];
  }
  if (!isObject(from) || !isObject(to)) return [{ op: "replace", path, value: to }];
  return Object.keys({ ...from, ...to }).flatMap((name): Operation[] => {
    const at = `${path}/${name.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    if (!Object.hasOwn(to, name)) return [{ op: "remove", path: at }];
    if (!Object.hasOwn(from, name)) return [{ op: "add", path: at, value: to[name] }];
    return createPatch(from[name], to[name], at);
  });
}
