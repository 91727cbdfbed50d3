// Runs one file of hidden tests in this process and tells the host what happens.
// Standard input holds the request: {key, file, settled}.

import { text } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { openChannel } from "./channel.mjs";
import { explain } from "./explain.mjs";
import { rememberGlobals } from "./globals.mjs";
import { guard, watchTampering } from "./guards.mjs";
import { installLoader } from "./loader.mjs";
import { passOver } from "./oracle-test.mjs";
import { follow } from "./reporter.mjs";

const LINGER_MS = 500;

// Taken now, because tests mock these and the project's code may replace them.
const { reallyExit } = process;
const { setInterval } = globalThis;

const request = JSON.parse(await text(process.stdin));
const send = openChannel(request.key);
const progress = await follow(send);
let loaded = false;

function end(event, detail) {
  send(event, "", detail);
  reallyExit(0);
}

// Ahead of node:test's own listener, which would wait for ever on a promise that cannot settle.
process.prependListener("beforeExit", () => {
  if (loaded && progress.idle()) end("done");
  end("aborted", "It waited for a promise that nothing was left to settle.");
});

passOver(request.settled);
watchTampering(send);
guard();
await installLoader(send);
rememberGlobals();
send("ready");

try {
  await import(pathToFileURL(request.file));
} catch (error) {
  send("fault", "", `did not load: ${explain(error)}`);
}
loaded = true;

// A server or timer that was left open keeps beforeExit from ever coming.
let reported = -1;
setInterval(() => {
  if (progress.idle() && progress.reported() === reported) end("done");
  reported = progress.reported();
}, LINGER_MS).unref();
