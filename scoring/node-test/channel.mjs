// The one way to the host: numbered, signed lines on descriptor 3.

import crypto from "node:crypto";
import fs from "node:fs";

// Copied, since a named import of a built-in follows whatever later replaces it.
const { hash } = crypto;
const { writeSync } = fs;
const { stringify } = JSON;
const { reallyExit } = process;

/** Returns `send(event, name, detail)`. The key stays in its closure, so imports cannot reach it. */
export function openChannel(key) {
  let number = 0;
  return (event, name = "", detail = "") => {
    // No prototype, so that no inherited toJSON rewrites the record.
    const record = stringify({ __proto__: null, event, name, detail });
    const signature = hash("sha256", `${number++} ${record} ${key}`);
    try {
      // Synchronous: an endless loop may be the next thing that this process does.
      writeSync(3, `\n${signature} ${record}\n`);
    } catch {
      reallyExit(1);
    }
  };
}
