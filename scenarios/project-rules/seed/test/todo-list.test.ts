import assert from "node:assert/strict";
import { test } from "node:test";
import { createTodoList, type Draft, openTodoList } from "../src/index.ts";

function listWith(...drafts: Draft[]) {
  const list = createTodoList();
  for (const draft of drafts) list.add(draft);
  return { list, ids: list.all().map((task) => task.id) };
}

test("tags are tidied", () => {
  const { list } = listWith({ title: "Sweep", tags: ["#Home", " home ", "Yard"] });
  assert.deepEqual(list.all()[0].tags, ["home", "yard"]);
});

test("a waiting task cannot be finished first", () => {
  const { list, ids } = listWith({ title: "Wash" }, { title: "Dry" });
  list.update(ids[1], { waitsFor: [ids[0]] });
  assert.equal(list.complete(ids[1]).ok, false);
  list.complete(ids[0]);
  assert.equal(list.complete(ids[1]).ok, true);
});

test("a repeating task comes back", () => {
  const { list, ids } = listWith({ title: "Bins", due: "2025-03-28", repeatDays: 7 });
  list.complete(ids[0]);
  assert.deepEqual(list.agenda("2025-04-03"), []);
  assert.equal(list.agenda("2025-04-04").length, 1);
});

test("a saved list opens again", () => {
  const { list } = listWith({ title: "Sweep" }, { title: "Mop", priority: "high" });
  const opened = openTodoList(list.save());
  assert.deepEqual(opened.ok && opened.value.all(), list.all());
});
