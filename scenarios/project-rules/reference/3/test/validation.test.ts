import assert from "node:assert/strict";
import { test } from "node:test";
import { createTodoList } from "../src/index.ts";

test("a refusal names each bad field and adds nothing", () => {
  const list = createTodoList();
  const added = list.add({ title: " ", due: "2025-02-30" });
  assert.match(added.ok ? "" : added.error.message, /title.*due/);
  assert.deepEqual(list.all(), []);
});
