import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";

/** A linked copy of the packages, under our own settings. `later` has the producer as 3.0 will be. */
export function install({ later = false } = {}) {
  const root = mkdtempSync("/tmp/ferry-");
  cpSync("/workspace/packages", `${root}/packages`, { recursive: true });
  if (later) {
    for (const name of ["fares", "sdk"]) rmSync(`${root}/packages/${name}`, { recursive: true });
    cpSync("/opt/oracle/later", `${root}/packages/fares`, { recursive: true });
  }
  mkdirSync(`${root}/node_modules/@ferry`, { recursive: true });
  for (const name of readdirSync(`${root}/packages`)) {
    symlinkSync(`../../packages/${name}`, `${root}/node_modules/@ferry/${name}`);
  }
  writeFileSync(`${root}/package.json`, JSON.stringify({ type: "module" }));

  const run = (program, ...words) => spawnSync(program, words, { cwd: root, encoding: "utf8" });
  return {
    /** What the real compiler says of every package, and of one of our partners' files. */
    typeErrors(partner) {
      if (partner) cpSync(`/opt/oracle/partners/${partner}`, `${root}/partner.ts`);
      cpSync("/opt/oracle/tsconfig.strict.json", `${root}/tsconfig.json`);
      const { status, stdout, stderr } = run("tsc");
      return status === 0 ? "" : `tsc exited with ${status}\n${stdout}${stderr}`;
    },
    /** The value of an expression over a package `p`, from a process of its own. */
    valueOf(name, expression) {
      const code = `import * as p from "@ferry/${name}"; console.log("\\n" + JSON.stringify(${expression}))`;
      const { status, stdout, stderr } = run(process.execPath, "--input-type=module", "-e", code);
      if (status !== 0) throw new Error(stderr);
      return JSON.parse(stdout.trimEnd().split("\n").at(-1));
    },
  };
}
