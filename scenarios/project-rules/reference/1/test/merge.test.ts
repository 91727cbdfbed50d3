import assert from "node:assert/strict";
import { test } from "node:test";
import { createTodoList } from "../src/index.ts";

test("merging twice adds the other list's task once", () => {
  const [phone, desktop] = [createTodoList(), createTodoList()];
  phone.add({ title: "Sweep" });
  desktop.add({ title: "Mop" });
  phone.merge(desktop.save());
  phone.merge(desktop.save());
  assert.deepEqual(phone.all().map((task) => task.title), ["Sweep", "Mop"]);
});
