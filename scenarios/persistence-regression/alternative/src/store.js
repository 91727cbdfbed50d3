import { DatabaseSync } from "node:sqlite";
import { migrate } from "./migrations.js";

/** The deliveries of one database. Reads come from memory, and writes go through to the file. */
export function openStore(path) {
  const db = new DatabaseSync(path);
  db.exec("PRAGMA journal_mode = WAL");
  migrate(db);

  const insert = db.prepare("INSERT INTO deliveries (recipient, address, status) VALUES (?, ?, ?)");
  const update = db.prepare("UPDATE deliveries SET recipient = ?, address = ?, status = ? WHERE id = ?");
  const rows = db.prepare("SELECT * FROM deliveries LEFT JOIN driver_notes ON delivery = id ORDER BY id").all();
  const known = new Map(rows.map((row) => [row.id, fromRow(row)]));

  function save(delivery, writeRow) {
    db.exec("BEGIN");
    try {
      const saved = { id: writeRow(), ...delivery };
      db.prepare("DELETE FROM driver_notes WHERE delivery = ?").run(saved.id);
      if ("instructions" in saved) db.prepare("INSERT INTO driver_notes VALUES (?, ?)").run(saved.id, saved.instructions);
      db.exec("COMMIT");
      known.set(saved.id, saved);
      return saved;
    } catch (error) {
      db.exec("ROLLBACK");
      throw error;
    }
  }

  return {
    all: () => [...known.values()],
    get: (id) => known.get(id),
    add: (fields) => save(fields, () => Number(insert.run(...toRow(fields)).lastInsertRowid)),
    replace: (delivery) => save(delivery, () => (update.run(...toRow(delivery), delivery.id), delivery.id)),
  };
}

function toRow({ recipient, address, status }) {
  return [recipient, address, status];
}

function fromRow({ id, recipient, address, status, note }) {
  return { id, recipient, address, status, instructions: note ?? undefined };
}
