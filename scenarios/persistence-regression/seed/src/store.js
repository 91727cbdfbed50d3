import { DatabaseSync } from "node:sqlite";
import { migrate } from "./migrations.js";

/** The deliveries of one database. Reads come from memory, and writes go through to the file. */
export function openStore(path) {
  const db = new DatabaseSync(path);
  db.exec("PRAGMA journal_mode = WAL");
  migrate(db);

  const insert = db.prepare("INSERT INTO deliveries (recipient, address, status) VALUES (?, ?, ?)");
  const update = db.prepare("UPDATE deliveries SET recipient = ?, address = ?, status = ? WHERE id = ?");
  const rows = db.prepare("SELECT * FROM deliveries ORDER BY id").all();
  const known = new Map(rows.map((row) => [row.id, fromRow(row)]));

  return {
    all: () => [...known.values()],
    get: (id) => known.get(id),
    add(fields) {
      const id = Number(insert.run(...toRow(fields)).lastInsertRowid);
      known.set(id, { id, ...fields });
      return known.get(id);
    },
    replace(delivery) {
      update.run(...toRow(delivery), delivery.id);
      known.set(delivery.id, delivery);
      return delivery;
    },
  };
}

function toRow({ recipient, address, status }) {
  return [recipient, address, status];
}

function fromRow({ id, recipient, address, status }) {
  return { id, recipient, address, status };
}
