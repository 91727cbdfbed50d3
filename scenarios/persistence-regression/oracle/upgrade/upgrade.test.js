import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { listed, newFile, shared, withServer } from "./depot.js";

const dentist = { recipient: "Dental Practice", address: "3 Vine Court", status: "waiting" };
const school = { recipient: "Primary School", address: "8 Elm Rise", status: "waiting" };
const garage = { recipient: "Motor Garage", address: "21 Ring Road", status: "out" };

/** A file as release 1.0 left it, or as 2.0 did after some more days of work. */
function databaseOf(schema) {
  const path = newFile();
  const db = new DatabaseSync(path);
  db.exec("PRAGMA journal_mode = WAL; CREATE TABLE documents (id INTEGER PRIMARY KEY, body TEXT NOT NULL)");
  const keep = db.prepare("INSERT INTO documents VALUES (?, ?)");
  keep.run(1, JSON.stringify({ ...dentist, instructions: "reception" }));
  keep.run(2, JSON.stringify(school));
  if (schema === 2) {
    db.exec(`CREATE TABLE deliveries (
      id INTEGER PRIMARY KEY, recipient TEXT NOT NULL, address TEXT NOT NULL, status TEXT NOT NULL);
      CREATE INDEX deliveries_by_status ON deliveries (status)`);
    const add = db.prepare("INSERT INTO deliveries VALUES (:id, :recipient, :address, :status)");
    add.run({ id: 1, ...dentist, status: "delivered" });
    add.run({ id: 2, ...school });
    add.run({ id: 3, ...garage });
  }
  db.exec(`PRAGMA user_version = ${schema}`);
  db.close();
  return path;
}

/** The first server on a database of 2.0: what it lists, before two customers change their minds. */
const upgraded = shared(() => {
  const database = databaseOf(2);
  return withServer(database, async (send) => {
    const { body } = await send("GET", "/deliveries");
    await send("PATCH", "/deliveries/1", { instructions: null });
    await send("PATCH", "/deliveries/3", { instructions: "workshop" });
    return { database, atFirst: body };
  });
});

test("a database of 2.0 keeps every delivery as it last stood", async () => {
  const found = structuredClone((await upgraded()).atFirst);
  delete found[0]?.instructions;
  assert.deepEqual(found, [{ id: 1, ...dentist, status: "delivered" }, { id: 2, ...school }, { id: 3, ...garage }]);
});

test("a database of 2.0 regains the instructions in its old documents", async () => {
  assert.equal((await upgraded()).atFirst[0].instructions, "reception");
});

test("a database of 1.0 is upgraded with its instructions", async () => {
  assert.deepEqual(await listed(databaseOf(1)), [{ id: 1, ...dentist, instructions: "reception" }, { id: 2, ...school }]);
});

test("changes made after an upgrade are not undone by the next start", async () => {
  const found = await listed((await upgraded()).database);
  assert.deepEqual(found.map((each) => each.instructions), [undefined, undefined, "workshop"]);
});
