// Turns node:test's events into records for the host. Node loads it as --test-reporter.

import { Transform } from "node:stream";
import { after } from "node:test";
import { explain } from "./explain.mjs";
import { checkGlobals } from "./globals.mjs";
import { tampered } from "./guards.mjs";
import { fullName, ranToItsEnd } from "./oracle-test.mjs";

const reporter = new Transform({ objectMode: true, transform: (_event, _, done) => done() });
export default reporter;

/** Starts node:test and reports each test through `send`. */
export async function follow(send) {
  // What flows through a reporter arrives late, and never once a test loops. The stream that
  // feeds it emits the same events at once.
  const piped = new Promise((resolve) => reporter.once("pipe", resolve));
  after(() => {});
  const events = await piped;
  Object.defineProperty(events, "emit", { value: events.emit });

  let running = null;
  let reporting = null;
  let reported = 0;

  // A test that had to wait is dequeued with its parent's type, so the queue remembers its own.
  const topLevel = { queue: [] };
  const queueOf = (test) => (above(running, test.nesting) ?? topLevel).queue;
  events.on("test:enqueue", (test) => queueOf(test).push(test.type));
  events.on("test:dequeue", (test) => {
    const event = queueOf(test).shift() === "suite" ? "suite-began" : "test-began";
    running = nest(running, test);
    send(event, running.name);
  });
  events.on("test:start", (test) => {
    reporting = nest(reporting, test);
  });

  const report = (passed) => (test) => {
    reported += 1;
    const { name, hasChildren } = above(reporting, test.nesting + 1) ?? {};
    const { error, type } = test.details;
    if (type === undefined) {
      send("fault", "", `a hook failed: ${explain(error)}`);
      return;
    }
    if (type === "test" && !hasChildren) {
      const verdict = verdictOf(test, passed);
      checkGlobals();
      if (verdict === "passed" && !ranToItsEnd(name)) tampered("node:test");
      send(verdict, name, passed ? "" : explain(error));
    } else if (!passed && !test.todo && error.failureType !== "subtestsFailed") {
      send("fault", "", `"${name}" failed outside its tests: ${explain(error)}`);
    }
    if (running?.nesting === test.nesting && running.name === name) {
      running = running.parent;
      send("ended", name);
    }
  };
  events.on("test:pass", report(true));
  events.on("test:fail", report(false));

  return { idle: () => running === null, reported: () => reported };
}

function verdictOf(test, passed) {
  if (test.skip !== undefined || test.todo !== undefined) return "skipped";
  if (passed) return "passed";
  return test.details.error.failureType === "testTimeoutFailure" ? "timed-out" : "failed";
}

function above(entry, nesting) {
  while (entry !== null && entry.nesting >= nesting) entry = entry.parent;
  return entry;
}

function nest(previous, { name, nesting }) {
  const parent = above(previous, nesting);
  if (parent !== null) parent.hasChildren = true;
  return { parent, nesting, name: fullName(parent?.name, name), hasChildren: false, queue: [] };
}
