// Keeps the code under test from changing what judges it, and reports when it tries.

import assert from "node:assert";
import test from "node:test";

const sealed = new Map();
let send;

export function watchTampering(channel) {
  send ??= channel;
}

/** No test passes in this process from here on. */
export function tampered(target) {
  send("tampered", "", `the project's code tampered with ${target}`);
}

export function guard() {
  for (const part of [assert, assert.strict, assert.Assert?.prototype]) {
    if (part) seal(part, "node:assert");
  }
  for (const part of [test, test.suite, test.assert]) seal(part, "node:test");

  // A sealed object refuses these by itself, but would not tell us.
  for (const owner of [Object, Reflect]) {
    for (const method of ["defineProperty", "defineProperties"]) {
      if (method in owner) owner[method] = new Proxy(owner[method], { apply: defineWatched });
    }
  }
}

function defineWatched(define, receiver, given) {
  if (sealed.has(given[0])) tampered(sealed.get(given[0]));
  return Reflect.apply(define, receiver, given);
}

function seal(target, label) {
  for (const key of Object.keys(target)) {
    const value = target[key];
    Object.defineProperty(target, key, {
      configurable: false,
      get: () => value,
      set(replacement) {
        if (this !== target) {
          // An object that inherits from the sealed one may have its own members.
          const own = { value: replacement, writable: true, enumerable: true, configurable: true };
          Object.defineProperty(this, key, own);
          return;
        }
        tampered(label);
        throw new TypeError(`The code under test may not change ${label}.`);
      },
    });
  }
  sealed.set(Object.preventExtensions(target), label);
}
