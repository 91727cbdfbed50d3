export { now } from "./domain/clock.ts";
export { newId } from "./domain/new-id.ts";
