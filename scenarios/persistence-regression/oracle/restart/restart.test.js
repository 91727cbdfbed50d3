import assert from "node:assert/strict";
import { test } from "node:test";
import { listed, newFile, withServer } from "./depot.js";

const florist = { recipient: "Rose & Thorn", address: "5 Abbey Walk", status: "waiting" };

/** Makes one delivery of each body, patches it, and gives what a new process then lists. */
async function afterRestart(...histories) {
  const database = newFile();
  await withServer(database, async (send) => {
    for (const [first, ...patches] of histories) {
      const { body } = await send("POST", "/deliveries", { ...florist, ...first });
      for (const patch of patches) await send("PATCH", `/deliveries/${body.id}`, patch);
    }
  });
  return listed(database);
}

test("instructions given with a new delivery outlive the process", async () => {
  const instructions = "Gate code 'é7'; \"shed\"\nthen left 📦";
  assert.deepEqual(await afterRestart([{ instructions }]), [{ id: 1, ...florist, instructions }]);
});

test("the last patch of the instructions is the one that lasts", async () => {
  const found = await afterRestart(
    [{ instructions: "porch" }, { instructions: "garage" }, { status: "out" }],
    [{}, { instructions: "0042" }],
    [{ instructions: "porch" }, { instructions: null }],
  );
  assert.deepEqual(found, [
    { id: 1, ...florist, status: "out", instructions: "garage" },
    { id: 2, ...florist, instructions: "0042" },
    { id: 3, ...florist },
  ]);
});

test("empty instructions come back empty rather than absent", async () => {
  assert.deepEqual(await afterRestart([{ instructions: "" }]), [{ id: 1, ...florist, instructions: "" }]);
});

test("a delivery that never had instructions gains no member", async () => {
  assert.deepEqual(await afterRestart([{}]), [{ id: 1, ...florist }]);
});

test("answers and refusals keep their documented form", async () => {
  await withServer(newFile(), async (send) => {
    const body = { id: 1, ...florist, instructions: "porch" };
    assert.deepEqual(await send("POST", "/deliveries", { ...florist, instructions: "porch" }), { status: 201, body });
    assert.equal((await send("PATCH", "/deliveries/1", { instructions: 7 })).status, 400);
    assert.equal((await send("PATCH", "/deliveries/1", { colour: "red" })).status, 400);
    assert.equal((await send("PATCH", "/deliveries/2", {})).status, 404);
    assert.deepEqual(await send("GET", "/deliveries/1"), { status: 200, body });
  });
});
