import { equal, type Json } from "./json.ts";
import type { Operation } from "./patch.ts";

/** An RFC 6902 patch that turns `from` into `to`. */
export function createPatch(from: Json, to: Json): Operation[] {
  return equal(from, to) ? [] : [{ op: "replace", path: "", value: to }];
}
