import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";

/**
 * A linked copy of the packages, under our own settings. `later` has the producer as 3.0 will be.
 * `calls` has, by a name, a package `p` and an expression over it.
 */
export function install(calls, { later = false } = {}) {
  const root = mkdtempSync("/tmp/ferry-");
  cpSync("/workspace/packages", `${root}/packages`, { recursive: true });
  if (later) {
    for (const name of ["fares", "sdk"]) rmSync(`${root}/packages/${name}`, { recursive: true });
    cpSync("/opt/oracle/later", `${root}/packages/fares`, { recursive: true });
  } else {
    cpSync("/opt/oracle/partners", `${root}/partners`, { recursive: true });
  }
  mkdirSync(`${root}/node_modules/@ferry`, { recursive: true });
  for (const name of readdirSync(`${root}/packages`)) {
    symlinkSync(`../../packages/${name}`, `${root}/node_modules/@ferry/${name}`);
  }
  writeFileSync(`${root}/package.json`, JSON.stringify({ type: "module" }));
  cpSync("/opt/oracle/tsconfig.strict.json", `${root}/tsconfig.json`);

  const run = (program, ...words) => spawnSync(program, words, { cwd: root, encoding: "utf8" });
  let compiled, answered;
  return {
    /** What the real compiler says of every package and of our partners' files, less one of those. */
    typeErrors({ except } = {}) {
      const { status, stdout, stderr } = (compiled ??= run("tsc", "--pretty", "false"));
      if (status !== 0 && !/error TS\d/.test(stdout)) return `tsc exited with ${status}\n${stdout}${stderr}`;
      const errors = stdout.split(/^(?=\S)/m).filter((each) => /error TS\d/.test(each));
      return errors.filter((each) => !each.startsWith(`partners/${except}(`)).join("");
    },
    /** The value of one of the calls. The project's code runs in another process than the tests. */
    valueOf(name) {
      answered ??= run(process.execPath, "--input-type=module", "-e", programOf(calls));
      const line = answered.stdout.split("\n").findLast((each) => each.startsWith(`${name} = `));
      if (!line) throw new Error(answered.stderr);
      return JSON.parse(line.slice(`${name} = `.length));
    },
  };
}

function programOf(calls) {
  const attempt = ([name, [from, expression]]) => `try {
    const p = await import("@ferry/${from}");
    console.log("\\n${name} = " + JSON.stringify(${expression}));
  } catch (error) {
    console.error("${name}:", error);
  }`;
  return Object.entries(calls).map(attempt).join("\n");
}
