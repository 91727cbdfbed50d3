import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const newDatabase = () => join(mkdtempSync(join(tmpdir(), "depot-")), "test.db");

/** The real server, until `stop` or the end of the test. */
export async function start(t, database = newDatabase()) {
  const child = spawn(process.execPath, ["--no-warnings", join(import.meta.dirname, "../src/server.js")], {
    env: { ...process.env, DATABASE: database, PORT: "0" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  const stop = () => (child.kill("SIGKILL"), exited);
  t.after(stop);
  const [line] = await Promise.race([once(child.stdout, "data"), exited]);
  const address = String(line).match(/http:\S+/)?.[0];
  if (!address) throw new Error("the server did not start");

  async function send(method, path, body) {
    const response = await fetch(address + path, { method, body: JSON.stringify(body) });
    return { status: response.status, body: await response.json() };
  }
  return { send, stop };
}
