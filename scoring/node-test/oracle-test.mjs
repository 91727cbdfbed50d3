// node:test as the hidden tests see it. It differs in two ways: tests run one at a time, so that
// a hang has one owner, and those that an earlier process settled are passed over.

import { AsyncLocalStorage } from "node:async_hooks";
import real from "node:test";

const enclosing = new AsyncLocalStorage();
const settled = new Set();

export function fullName(parent, name) {
  return parent === undefined ? name : `${parent} > ${name}`;
}

/** Each entry is "test NAME" or "suite NAME". */
export function passOver(entries) {
  for (const entry of entries) settled.add(entry);
}

function declarer(declare, kind, parent = () => enclosing.getStore()) {
  return (...given) => {
    const body = given.find((value) => typeof value === "function");
    const options = { ...given.find((value) => typeof value === "object"), concurrency: 1 };
    const own = (typeof given[0] === "string" && given[0]) || body?.name || "<anonymous>";
    const name = fullName(parent(), own);
    if (settled.has(`${kind} ${name}`)) options.skip = true;
    return declare(own, options, body && enclose(body, name));
  };
}

function enclose(body, name) {
  function enclosed(context, ...rest) {
    if (context.test) context.test = declarer(context.test.bind(context), "test", () => name);
    return enclosing.run(name, () => body.call(this, context, ...rest));
  }
  // node:test tells a test that takes a callback by its number of parameters.
  return Object.defineProperty(enclosed, "length", { value: body.length });
}

function withVariants(declare, kind) {
  const wrapped = declarer(declare, kind);
  for (const variant of ["skip", "todo", "only", "expectFailure"]) {
    if (variant in declare) wrapped[variant] = declarer(declare[variant], kind);
  }
  return wrapped;
}

const test = withVariants(real, "test");
const suite = withVariants(real.suite, "suite");

export const { after, afterEach, before, beforeEach, assert, mock, run, snapshot } = real;
export const { skip, todo, only, expectFailure } = test;
export { test, test as it, suite, suite as describe, test as default, test as "module.exports" };

Object.assign(test, { after, afterEach, before, beforeEach, assert, mock, run, snapshot });
Object.assign(test, { test, it: test, suite, describe: suite });
