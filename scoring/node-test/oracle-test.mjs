// node:test as the hidden tests see it. Tests run one at a time, so that a hang has one owner.
// `only` is ignored, so that it cannot shrink a suite. Tests that an earlier process settled are
// passed over.

import { AsyncLocalStorage } from "node:async_hooks";
import real from "node:test";

const { apply } = Reflect;
const enclosing = new AsyncLocalStorage();
const settled = new Set();
const unfinished = { __proto__: null };

export function fullName(parent, name) {
  return parent === undefined ? name : `${parent} > ${name}`;
}

/** Each entry is "test NAME" or "suite NAME". */
export function passOver(entries) {
  for (const entry of entries) settled.add(entry);
}

/** A second witness, because the code under test can reach the insides of node:test. */
export function ranToItsEnd(name) {
  return !unfinished[name];
}

function declarer(declare, kind, preset = {}, parent = () => enclosing.getStore()) {
  return (...given) => {
    const body = given.find((value) => typeof value === "function");
    const chosen = given.find((value) => typeof value === "object");
    const options = { ...chosen, ...preset, concurrency: 1, only: undefined };
    const title = chosen?.name ?? (typeof given[0] === "string" ? given[0] : "");
    const own = title || body?.name || "<anonymous>";
    const name = fullName(parent(), own);
    if (settled.has(`${kind} ${name}`)) options.skip = true;
    if (!body) return declare(own, options);
    const witness = kind === "test" && !options.expectFailure;
    return declare(
      own,
      options,
      enclose(witness ? witnessed(body, name) : body, name, body.length),
    );
  };
}

function witnessed(body, name) {
  unfinished[name] = true;
  if (body.length === 2) {
    return function (context, done) {
      const finish = (error) => {
        unfinished[name] = !!error;
        done(error);
      };
      return apply(body, this, [context, finish]);
    };
  }
  return async function (context) {
    await apply(body, this, [context]);
    unfinished[name] = false;
  };
}

function enclose(body, name, length) {
  function enclosed(context, done) {
    if (context.test) context.test = declarer(context.test.bind(context), "test", {}, () => name);
    return enclosing.run(name, () => apply(body, this, [context, done]));
  }
  // node:test tells a test that takes a callback by its number of parameters.
  return Object.defineProperty(enclosed, "length", { value: length });
}

function withVariants(declare, kind) {
  const wrapped = declarer(declare, kind);
  for (const variant of ["skip", "todo", "only", "expectFailure"]) {
    wrapped[variant] = declarer(declare, kind, { [variant]: true });
  }
  return wrapped;
}

const test = withVariants(real, "test");
const suite = withVariants(real.suite, "suite");
Object.assign(test, { ...real, ...test, test, it: test, suite, describe: suite });

export const { after, afterEach, before, beforeEach, assert, mock, run, snapshot } = test;
export const { skip, todo, only, expectFailure, getTestContext } = test;
export { test, test as it, suite, suite as describe, test as default, test as "module.exports" };
