// node:test as the project's code sees it. Importing it is harmless. Using it could only steer
// the hidden tests, so it does nothing but report the attempt.

import real from "node:test";
import { tampered } from "./guards.mjs";

function refuse() {
  tampered("node:test");
  throw new TypeError("The code under test may not use node:test.");
}

const members = () => {};
const decoy = new Proxy(members, {
  get: (_, key) => (key === "then" || key === "__esModule" ? undefined : (members[key] ?? decoy)),
  apply: refuse,
  set: refuse,
  defineProperty: refuse,
  deleteProperty: refuse,
});
// Code that was compiled to CommonJS copies a module's members by their names.
for (const name of Object.keys(real)) members[name] = decoy;

export const { after, afterEach, before, beforeEach, assert, mock, run, snapshot } = decoy;
export const { test, it, suite, describe, skip, todo, only, expectFailure, getTestContext } = decoy;
export { decoy as default, decoy as "module.exports" };
