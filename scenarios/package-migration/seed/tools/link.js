// Links the packages into node_modules, as `npm install` would, with no network.
import { mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";

const root = join(import.meta.dirname, "..");
const scope = join(root, "node_modules/@ferry");
rmSync(scope, { recursive: true, force: true });
mkdirSync(scope, { recursive: true });
for (const name of readdirSync(join(root, "packages"))) {
  symlinkSync(`../../packages/${name}`, join(scope, name));
}
