import assert from "node:assert/strict";
import { test } from "node:test";
import { retry } from "/workspace/src/retry.js";

/** Fails every time, and gives what was waited for and what came of it. */
async function failing(options, errorAt = (attempt) => ({ attempt })) {
  const waits = [];
  const sleep = async (ms) => void waits.push(ms);
  const work = (attempt) => {
    throw errorAt(attempt);
  };
  const error = await retry(work, { sleep, ...options }).then(() => "resolved", (reason) => reason);
  return { waits, error };
}

test("needs no options", async () => {
  assert.equal(await retry(async (attempt) => (attempt < 2 ? Promise.reject(new Error()) : attempt)), 2);
});
test("has its defaults", async () => {
  assert.deepEqual(await failing({}), { waits: [100, 200], error: { attempt: 3 } });
});
test("no wait is above the longest", async () => {
  assert.deepEqual((await failing({ attempts: 5, delay: 10, longest: 35 })).waits, [10, 20, 35, 35]);
});
test("stops at an error that is not retryable", async () => {
  const retryable = (error) => error.attempt < 2;
  assert.deepEqual(await failing({ attempts: 9, retryable }), { waits: [100], error: { attempt: 2 } });
});
test("an error may say how long to wait", async () => {
  const errorAt = (attempt) => ({ retryAfter: [0, 9000][attempt - 1] });
  assert.deepEqual((await failing({ attempts: 4, longest: 500 }, errorAt)).waits, [0, 500, 400]);
});
test("an aborted signal starts nothing", async () => {
  const found = await failing({ signal: AbortSignal.abort("gone") }, () => assert.fail("called"));
  assert.deepEqual(found, { waits: [], error: "gone" });
});
test("an abort during a call starts no wait", async () => {
  const controller = new AbortController();
  const errorAt = () => (controller.abort("gone"), new Error());
  assert.deepEqual(await failing({ signal: controller.signal }, errorAt), { waits: [], error: "gone" });
});
