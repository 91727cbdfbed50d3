// A reporter for `node --test`. It runs in the parent of the processes that load the project.
import { resolve } from "node:path";
import Report from "./report.cjs";

export default async function* reporter(events) {
  const report = new Report();
  const open = [];
  for await (const { type, data } of events) {
    if (type === "test:stdout" || type === "test:stderr") yield data.message;
    if (type === "test:start") open.splice(data.nesting, Infinity, data.name);
    if (type !== "test:pass" && type !== "test:fail") continue;

    const errors = data.details?.error ? [data.details.error.cause ?? data.details.error] : [];
    // Node counts a file that reported nothing as a test, which an early exit would pass.
    if (data.nesting === 0 && resolve(data.name) === data.file) {
      if (type === "test:fail") report.notLoaded(data.file, errors);
    } else if (data.details?.type !== "suite") {
      const isSkipped = data.skip !== undefined || data.todo !== undefined;
      const verdict = isSkipped ? "skipped" : type === "test:pass" ? "passed" : "failed";
      report.add(data.file ?? "/workspace", [...open.slice(0, data.nesting), data.name], verdict, errors);
    }
  }
  report.write();
}
