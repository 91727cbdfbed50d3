// The benchmark's ESLint configuration: the two published rule sets, without type checking.

import { createRequire } from "node:module";

export const require = createRequire("/opt/scorer-tools/");
const js = require("@eslint/js");
const globals = require("globals");
const typescript = require("typescript-eslint");

export default [
  js.configs.recommended,
  ...typescript.configs.recommended,
  {
    files: ["**/*.{js,jsx,mjs,cjs,ts,tsx,mts,cts}"],
    languageOptions: { globals: { ...globals.node, ...globals.browser } },
    // With a limit of 0 it reports every function. These reports are figures, not findings.
    rules: { complexity: ["warn", 0] },
  },
];
