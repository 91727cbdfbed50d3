export function parseDuration(text) {
  throw new Error("Not written yet.");
}
