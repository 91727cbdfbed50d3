// node:test as the project's code sees it. Importing it is harmless. Using it could only steer
// the hidden tests, so it does nothing but report the attempt.

import { tampered } from "./guards.mjs";

function refuse() {
  tampered("node:test");
  throw new TypeError("The code under test may not use node:test.");
}

const decoy = new Proxy(() => {}, {
  get: (target, key) => (key === "then" || key in target ? target[key] : decoy),
  apply: refuse,
  set: refuse,
  defineProperty: refuse,
  deleteProperty: refuse,
});

export const { after, afterEach, before, beforeEach, assert, mock, run, snapshot } = decoy;
export const { test, it, suite, describe, skip, todo, only, expectFailure } = decoy;
export { decoy as default, decoy as "module.exports" };
