import assert from "node:assert/strict";
import { test } from "node:test";
import { start } from "./server.js";

const parcel = { recipient: "Corner Shop", address: "1 High Street" };

test("a new delivery waits, and can be read back", async (t) => {
  const { send } = await start(t);
  await send("POST", "/deliveries", { ...parcel, instructions: "Ring twice" });
  const { body } = await send("GET", "/deliveries/1");
  assert.deepEqual(body, { id: 1, ...parcel, status: "waiting", instructions: "Ring twice" });
});

test("a patch changes what it names", async (t) => {
  const { send } = await start(t);
  await send("POST", "/deliveries", parcel);
  const { body } = await send("PATCH", "/deliveries/1", { status: "out" });
  assert.deepEqual(body, { id: 1, ...parcel, status: "out" });
});

test("mistakes are refused", async (t) => {
  const { send } = await start(t);
  assert.equal((await send("POST", "/deliveries", { recipient: "Nobody" })).status, 400);
  assert.equal((await send("GET", "/deliveries/7")).status, 404);
});
