import { inspect } from "node:util";

const LIMIT = 2000;
const MACHINERY = /^\s+at (.*\()?(async )?(node:|(file:\/\/)?\/opt\/scorer|<anonymous>).*\n?/gm;

/** What was thrown, as short text without the frames of Node and the scorer. */
export function explain(error) {
  try {
    const thrown = error?.code === "ERR_TEST_FAILURE" ? (error.cause ?? error) : error;
    const text = typeof thrown === "string" ? thrown : (thrown?.stack ?? inspect(thrown));
    return `${text}`
      .slice(0, 4 * LIMIT)
      .replace(MACHINERY, "")
      .trim()
      .slice(0, LIMIT);
  } catch {
    return "It threw a value that cannot be shown.";
  }
}
