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

  `ALTER TABLE deliveries ADD COLUMN instructions TEXT;
   INSERT OR REPLACE INTO deliveries (id, recipient, address, status, instructions)
     SELECT id, body ->> 'recipient', body ->> 'address', body ->> 'status', body ->> 'instructions'
     FROM documents`,
];

export function migrate(db) {
  const { user_version: current } = db.prepare("PRAGMA user_version").get();
  for (let version = current; version < MIGRATIONS.length; version++) {
    db.exec(`BEGIN; ${MIGRATIONS[version]}; PRAGMA user_version = ${version + 1}; COMMIT`);
  }
}
