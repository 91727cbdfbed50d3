// Runs the cases of json-patch-test-suite, the suite's kit. See NOTICE.md in the scenario.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { assertSameJson, frozen } from "./data.ts";

interface Case {
  doc: unknown;
  patch: unknown;
  expected?: unknown;
  error?: string;
  comment?: string;
  disabled?: boolean;
}

const load = () => import("/workspace/src/index.ts");

async function check(record: Case) {
  const { applyPatch } = await load();
  const apply = () => applyPatch(frozen(record.doc), frozen(record.patch));
  if ("error" in record) {
    // Code that is missing, or that always throws, has refused nothing.
    assertSameJson(applyPatch({}, [{ op: "add", path: "/pier", value: 4 }]), { pier: 4 });
    assert.throws(apply, `The patch was accepted: ${record.error}`);
  } else {
    // The cases that state no result hold only test operations, which change nothing.
    assertSameJson(apply(), "expected" in record ? record.expected : record.doc);
  }
}

for (const file of ["tests.json", "spec_tests.json"]) {
  const url = new URL(import.meta.resolve(`json-patch-test-suite/${file}`));
  const records: Case[] = JSON.parse(readFileSync(url, "utf8"));
  records.forEach((record, index) => {
    if (record.disabled) return;
    // Many cases have no comment, so it is the position in the file that makes a name unique.
    const label = record.comment ?? record.error;
    test(`${file} ${index + 1}${label ? `: ${label}` : ""}`, () => check(record));
  });
}
