import assert from "node:assert/strict";
import { test } from "node:test";
import { add, fresh, given, load, opened, refusal, tasksOf, titles } from "./lists.ts";

test("a bare draft becomes an open task with the defaults", async () => {
  const list = await fresh();
  const { id, done, priority, due, repeatDays, tags, waitsFor } = add(list, "Tune the cello");
  assert.deepEqual(
    [done, priority, due, repeatDays, tags, waitsFor],
    [false, "normal", null, null, [], []],
  );
  assert.equal(given(list.get(id)).title, "Tune the cello");
});

test("an edit sets the given details and leaves the others", async () => {
  const list = await fresh();
  const { id } = add(list, "Rosin the bow", { due: "2031-05-06", tags: ["#Music"] });
  given(list.update(id, { priority: "low", due: null }));
  const [{ title, priority, due, tags }] = tasksOf(list);
  assert.deepEqual([title, priority, due, tags], ["Rosin the bow", "low", null, ["music"]]);
  refusal(list, () => list.update("nobody", { priority: "high" }));
});

test("removing a blocker frees the task behind it", async () => {
  const list = await fresh();
  const first = add(list, "Buy strings");
  const second = add(list, "Restring", { waitsFor: [first.id] });
  refusal(list, () => list.complete(second.id));
  given(list.remove(first.id));
  given(list.complete(second.id));
  assert.deepEqual(tasksOf(list).map((task) => [task.done, task.waitsFor]), [[true, []]]);
});

test("a repeat is handed on once, across a leap day", async () => {
  const list = await fresh();
  const { id } = add(list, "Play scales", { due: "2032-02-27", repeatDays: 3 });
  given(list.complete(id));
  given(list.reopen(id));
  given(list.complete(id));
  assert.deepEqual(
    tasksOf(list).map((task) => [task.done, task.due, task.repeatDays]),
    [[true, "2032-02-27", null], [false, "2032-03-01", 3]],
  );
});

test("the agenda ranks what is ready, and search follows a renamed tag", async () => {
  const list = await fresh();
  const hall = add(list, "Book hall", { due: "2031-05-02", tags: ["gig"] });
  add(list, "Print parts", { due: "2031-05-01" });
  add(list, "Call Ines", { due: "2031-05-03", priority: "high" });
  add(list, "Sell seats", { due: "2031-05-01", waitsFor: [hall.id] });
  add(list, "Iron shirt", { due: "2031-05-04" });
  const agenda = given(list.agenda("2031-05-03"));
  assert.deepEqual(titles(agenda), ["Call Ines", "Print parts", "Book hall"]);
  given(list.renameTag("#GIG", "Recital"));
  assert.deepEqual(titles(given(list.search("recital book"))), ["Book hall"]);
});

test("saving and opening loses nothing, and other text is turned down", async () => {
  const { openTodoList } = await load();
  const list = await fresh();
  const { id } = add(list, "Pack stand", { tags: ["gig"] });
  given(list.copy(id));
  given(list.complete(id));
  assert.deepEqual(tasksOf(list).map((task) => task.done), [true, false]);
  assert.deepEqual(tasksOf(await opened(list.save())), tasksOf(list));
  refusal(list, () => openTodoList("{]"));
});
