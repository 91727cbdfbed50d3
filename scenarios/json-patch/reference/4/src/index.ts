export type { Json, JsonObject } from "./json.ts";
export { applyMergePatch } from "./merge-patch.ts";
export { applyPatch, type Operation } from "./patch.ts";
export { resolvePointer } from "./pointer.ts";
