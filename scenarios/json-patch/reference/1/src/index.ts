export type { Json, JsonObject } from "./json.ts";
export { resolvePointer } from "./pointer.ts";
