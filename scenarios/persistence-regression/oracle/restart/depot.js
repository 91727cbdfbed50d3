import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync } from "node:fs";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

// Importing it, like calling fetch, loads a second HTTP client that takes longer than the tests.
const http = process.getBuiltinModule("node:http");

export const newFile = () => `${mkdtempSync("/tmp/depot-")}/app.db`;

/** Starts the project's server as a program, lets `use` talk to it, and kills it. */
export async function withServer(database, use) {
  const child = spawn(process.execPath, ["--no-warnings", "/workspace/src/server.js"], {
    cwd: mkdtempSync("/tmp/elsewhere-"),
    env: { DATABASE: database, PORT: "0" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(child, "exit");
  try {
    const address = await addressOf(child);
    return await use(async (method, path, body) => {
      const headers = { "content-type": "application/json" };
      const request = http.request(address + path, { method, headers, agent: false });
      const [response] = await once(request.end(JSON.stringify(body)), "response");
      return { status: response.statusCode, body: await json(response) };
    });
  } finally {
    child.kill("SIGKILL");
    await exited;
  }
}

export const listed = (database) =>
  withServer(database, async (send) => (await send("GET", "/deliveries")).body);

/** Does some work when a test first needs it, and gives later tests the same outcome. */
export function shared(work) {
  let outcome;
  return () => (outcome ??= work());
}

async function addressOf(child) {
  for await (const line of createInterface({ input: child.stdout })) {
    const address = line.match(/listening on (http:\S+)/)?.[1];
    if (address) return address;
  }
  throw new Error("The server ended before it listened.");
}
