import assert from "node:assert/strict";
import { test } from "node:test";
import { createTodoList, importTasks } from "../src/index.ts";

test("an entry may wait for a later one, and a bad one is skipped", () => {
  const entries = [{ title: "Dry", waitsFor: ["w"] }, { title: "" }, { title: "Wash", key: "w" }];
  const imported = importTasks(createTodoList(), JSON.stringify(entries));
  assert.ok(imported.ok);
  const { added, skipped } = imported.value;
  assert.deepEqual(added[0].waitsFor, [added[1].id]);
  assert.deepEqual(skipped.map(({ index }) => index), [1]);
});
