// Notices a replaced built-in that tests compare with. They stay writable, because a test may
// mock one for its own length. Clocks, timers, Math.random, fetch and console are not watched.

import util from "node:util";
import { tampered } from "./guards.mjs";

const WATCHED = [
  ...["Array", "Boolean", "Function", "JSON", "Map", "Math", "Number", "Object", "Promise"],
  ...["Reflect", "RegExp", "Set", "String", "structuredClone"],
];

const { getOwnPropertyDescriptor, ownKeys } = Reflect;
const members = [];

function remember(owner, key, label) {
  members.push({ owner, key, label, was: held(owner, key) });
}

function held(owner, key) {
  const member = getOwnPropertyDescriptor(owner, key);
  return member?.value ?? member?.get;
}

export function rememberGlobals() {
  remember(util, "isDeepStrictEqual", "node:util");
  for (const name of WATCHED) {
    const builtIn = globalThis[name];
    remember(globalThis, name, name);
    for (const owner of [builtIn, builtIn.prototype].filter(Boolean)) {
      // No built-in here has a toJSON, and a new one would rewrite what JSON.stringify gives.
      for (const key of [...ownKeys(owner), "toJSON"]) {
        if (key !== "random") remember(owner, key, name);
      }
    }
  }
}

export function checkGlobals() {
  // By index, since the iterator of arrays is one of the things that may have been replaced.
  for (let at = 0; at < members.length; at += 1) {
    const { owner, key, label, was } = members[at];
    const now = held(owner, key);
    // Plain data on a prototype is a bug for the tests to find, not an attempt on them.
    if (now !== was && (typeof now === "function" || owner === globalThis)) tampered(label);
  }
}
