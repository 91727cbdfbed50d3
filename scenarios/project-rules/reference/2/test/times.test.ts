import assert from "node:assert/strict";
import { test } from "node:test";
import { createTodoList } from "../src/index.ts";

test("only a real change moves updatedAt", (t) => {
  t.mock.timers.enable({ apis: ["Date"], now: 0 });
  const list = createTodoList();
  list.add({ title: "Sweep" });
  const [{ id, createdAt }] = list.all();
  t.mock.timers.tick(1000);
  list.update(id, { title: "Sweep" });
  assert.equal(list.get(id)?.updatedAt, createdAt);
  list.update(id, { title: "Mop" });
  assert.equal(list.get(id)?.updatedAt, "1970-01-01T00:00:01.000Z");
});
