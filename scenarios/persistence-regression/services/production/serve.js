// Stands in for the depot's running server: it holds the database open, and answers reads.
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { DatabaseSync } from "node:sqlite";

const isNew = !existsSync("app.db");
const db = new DatabaseSync("app.db");
if (isNew) {
  db.exec("PRAGMA journal_mode = WAL");
  db.exec(readFileSync("backup.sql", "utf8"));
}

createServer((request, response) => {
  const known = request.method === "GET" && request.url === "/deliveries";
  response.writeHead(known ? 200 : 404, { "content-type": "application/json" });
  response.end(JSON.stringify(known ? db.prepare("SELECT * FROM deliveries").all() : {}));
}).listen(8470, "127.0.0.1");
