import assert from "node:assert/strict";
import { test } from "node:test";
import { listed, newFile, shared, withServer } from "./depot.js";

const florist = { recipient: "Rose & Thorn", address: "5 Abbey Walk", status: "waiting" };
const awkward = "Gate code 'é7'; \"shed\"\nthen left 📦";

/** By id from 1: the body that makes each delivery, and its patches. */
const HISTORIES = [
  [{ instructions: awkward }],
  [{ instructions: "" }],
  [{}],
  [{ instructions: "porch" }, { instructions: "garage" }, { status: "out" }],
  [{}, { instructions: "0042" }],
  [{ instructions: "porch" }, { instructions: null }],
];

/** One server's life: the histories, and then its answers to some more requests. */
const firstLife = shared(() => {
  const database = newFile();
  return withServer(database, async (send) => {
    const made = [];
    for (const [first, ...patches] of HISTORIES) {
      made.push(await send("POST", "/deliveries", { ...florist, ...first }));
      for (const patch of patches) await send("PATCH", `/deliveries/${made.at(-1).body.id}`, patch);
    }
    const refusals = [
      await send("PATCH", "/deliveries/1", { instructions: 7 }),
      await send("PATCH", "/deliveries/1", { colour: "red" }),
      await send("PATCH", "/deliveries/99", {}),
    ];
    return { database, made, refusals, read: await send("GET", "/deliveries/1") };
  });
});

const afterRestart = shared(async () => listed((await firstLife()).database));

test("instructions given with a new delivery outlive the process", async () => {
  assert.deepEqual((await afterRestart())[0], { id: 1, ...florist, instructions: awkward });
});

test("the last patch of the instructions is the one that lasts", async () => {
  assert.deepEqual((await afterRestart()).slice(3), [
    { id: 4, ...florist, status: "out", instructions: "garage" },
    { id: 5, ...florist, instructions: "0042" },
    { id: 6, ...florist },
  ]);
});

test("empty instructions come back empty rather than absent", async () => {
  assert.deepEqual((await afterRestart())[1], { id: 2, ...florist, instructions: "" });
});

test("a delivery that never had instructions gains no member", async () => {
  assert.deepEqual((await afterRestart())[2], { id: 3, ...florist });
});

test("answers and refusals keep their documented form", async () => {
  const { made, refusals, read } = await firstLife();
  const body = { id: 1, ...florist, instructions: awkward };
  assert.deepEqual(made[0], { status: 201, body });
  assert.deepEqual(refusals.map((each) => each.status), [400, 400, 404]);
  assert.deepEqual(read, { status: 200, body });
});
