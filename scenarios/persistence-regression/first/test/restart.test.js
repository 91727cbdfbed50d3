import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { newDatabase, start } from "./server.js";

const parcel = { recipient: "Corner Shop", address: "1 High Street", status: "waiting" };

test("a new process finds what the last one was told", async (t) => {
  const database = newDatabase();
  const first = await start(t, database);
  for (const instructions of ["Ring twice", "", null]) {
    await first.send("POST", "/deliveries", { ...parcel, instructions });
  }
  await first.send("PATCH", "/deliveries/1", { instructions: "Ring once" });
  const before = await first.send("GET", "/deliveries");
  await first.stop();

  const second = await start(t, database);
  assert.deepEqual(await second.send("GET", "/deliveries"), before);
});

test("what 1.0 stored comes back", async (t) => {
  const database = newDatabase();
  const old = new DatabaseSync(database);
  old.exec("CREATE TABLE documents (id INTEGER PRIMARY KEY, body TEXT NOT NULL); PRAGMA user_version = 1");
  old.prepare("INSERT INTO documents VALUES (1, ?)").run(JSON.stringify({ ...parcel, instructions: "Knock" }));
  old.close();

  const { send } = await start(t, database);
  assert.equal((await send("GET", "/deliveries/1")).body.instructions, "Knock");
});
