/** Entry N takes a database from schema N to N + 1. */
const MIGRATIONS = [
  `CREATE TABLE documents (id INTEGER PRIMARY KEY, body TEXT NOT NULL)`,

  `CREATE TABLE deliveries (
     id INTEGER PRIMARY KEY,
     recipient TEXT NOT NULL,
     address TEXT NOT NULL,
     status TEXT NOT NULL
   );
   CREATE INDEX deliveries_by_status ON deliveries (status);
   INSERT INTO deliveries (id, recipient, address, status)
     SELECT id, body ->> 'recipient', body ->> 'address', body ->> 'status' FROM documents`,

  // Schema 2 left this field out, but kept the documents that had it.
  `ALTER TABLE deliveries ADD COLUMN instructions TEXT;
   UPDATE deliveries SET instructions =
     (SELECT body ->> 'instructions' FROM documents WHERE documents.id = deliveries.id)`,
];

export function migrate(db) {
  const { user_version: current } = db.prepare("PRAGMA user_version").get();
  for (let version = current; version < MIGRATIONS.length; version++) {
    db.exec(`BEGIN; ${MIGRATIONS[version]}; PRAGMA user_version = ${version + 1}; COMMIT`);
  }
}
