import assert from "node:assert/strict";
import { test } from "node:test";
import { add, fresh, given, oldList, opened, tasksOf, timed } from "./lists.ts";

test("added, copied and repeated tasks each start at their own moment", async () => {
  const list = await fresh();
  const first = () => tasksOf(list)[0];
  for (const create of [
    () => add(list, "Wind the clock", { due: "2031-07-01", repeatDays: 8 }),
    () => given(list.copy(first().id)),
    () => given(list.complete(first().id)),
  ]) {
    const assertThen = await timed(create);
    const { createdAt, updatedAt } = tasksOf(list).at(-1);
    assertThen(createdAt);
    assert.equal(updatedAt, createdAt);
  }
});

test("each call stamps exactly the tasks that it makes different", async () => {
  const list = await fresh();
  const sand = add(list, "Sand door", { tags: ["wood"] }).id;
  const paint = add(list, "Paint door", { waitsFor: [sand] }).id;
  const hang = add(list, "Hang door", { tags: ["wood", "hall"] }).id;
  const calls: [() => unknown, string[]][] = [
    [() => list.update(paint, { priority: "high" }), [paint]],
    [() => list.update(paint, { priority: "high", waitsFor: [sand] }), []],
    [() => list.update(sand, { tags: ["#Wood"] }), []],
    [() => list.renameTag("wood", "oak"), [sand, hang]],
    [() => list.renameTag("oak", "#OAK"), []],
    [() => list.reopen(hang), []],
    [() => list.complete(hang), [hang]],
    [() => list.complete(hang), []],
    [() => list.reopen(hang), [hang]],
    [() => list.remove(sand), [paint]],
  ];
  for (const [call, changed] of calls) {
    const before = new Map(tasksOf(list).map((task) => [task.id, task]));
    const assertThen = await timed(call);
    for (const { id, createdAt, updatedAt } of tasksOf(list)) {
      assert.equal(createdAt, before.get(id).createdAt);
      if (changed.includes(id)) assertThen(updatedAt);
      else assert.equal(updatedAt, before.get(id).updatedAt, `${call}`);
    }
  }
});

test("the later version wins a merge with its times, and unknown times stay unknown", async () => {
  const phone = await opened(oldList(...["Attic", "Cellar", "Porch", "Shed"].map((title) => ({ title }))));
  const desktop = await opened(phone.save());
  const [attic, cellar, porch] = tasksOf(phone).map((task) => task.id);
  await timed(() => given(phone.update(attic, { priority: "low" })));
  await timed(() => given(desktop.update(cellar, { priority: "low" })));
  await timed(() => given(desktop.update(attic, { priority: "high" })));
  await timed(() => given(phone.update(cellar, { priority: "high" })));
  const assertThen = await timed(() => given(desktop.complete(porch)));
  add(desktop, "Stairs");
  const [ours, theirs] = [tasksOf(phone), tasksOf(desktop)];
  await timed(() => given(phone.merge(desktop.save())));

  const merged = tasksOf(phone);
  assert.deepEqual(merged, [theirs[0], ours[1], theirs[2], ours[3], theirs[4]]);
  assertThen(merged[2].updatedAt);
  assert.deepEqual([merged[2].createdAt, merged[3].createdAt, merged[3].updatedAt], [null, null, null]);
});
