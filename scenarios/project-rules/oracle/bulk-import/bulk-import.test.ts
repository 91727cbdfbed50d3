import assert from "node:assert/strict";
import { test } from "node:test";
import { add, fresh, given, load, refusal, tasksOf, timed, titles } from "./lists.ts";

async function imports(list: any, entries: unknown[]) {
  const { importTasks } = await load();
  const before = tasksOf(list);
  const { added, skipped } = JSON.parse(JSON.stringify(given(importTasks(list, JSON.stringify(entries)))));
  assert.deepEqual(tasksOf(list), [...before, ...added]);
  for (const { reason } of skipped) assert.match(reason, /\S/);
  return { added, skipped: skipped.map(({ index }: any) => index) };
}

test("imported tasks are tidy and new, and share one moment", async () => {
  const list = await fresh();
  const { id } = add(list, "Find passport");
  const foreign = { id, done: true, createdAt: "2019-01-01T00:00:00.000Z", colour: "teal" };
  const entries = [
    { ...foreign, key: "visa", title: " Get visa ", tags: ["#Trip"], waitsFor: ["k299"] },
    ...Array.from({ length: 300 }, (_, n) => ({ key: `k${n}`, title: `Stop ${n}` })),
  ];
  let added: any[] = [];
  const assertThen = await timed(async () => ({ added } = await imports(list, entries)));
  const [visa] = added;
  assert.deepEqual(
    [visa.title, visa.tags, visa.done, visa.key, visa.colour],
    ["Get visa", ["trip"], false, undefined, undefined],
  );
  assert.equal(new Set(tasksOf(list).map((task) => task.id)).size, 302);
  assertThen(visa.createdAt);
  const times = new Set(added.flatMap((task) => [task.createdAt, task.updatedAt]));
  assert.deepEqual([...times], [visa.createdAt]);
});

test("keys become ids, forwards and backwards, within one file only", async () => {
  const list = await fresh();
  const { id } = add(list, "Save up");
  const { added, skipped } = await imports(list, [
    { key: "fly", title: "Fly", waitsFor: ["pack", "pay"] },
    { key: "pack", title: "Pack", waitsFor: ["pay"] },
    { key: "pay", title: "Pay", waitsFor: [id] },
    { title: "Land", waitsFor: ["fly"] },
  ]);
  assert.deepEqual([titles(added), skipped], [["Fly", "Pack", "Pay", "Land"], []]);
  const [fly, pack, pay] = added.map((task: any) => task.id);
  assert.deepEqual(added.map((task: any) => task.waitsFor), [[pack, pay], [pay], [id], [fly]]);
  const again = await imports(list, [{ title: "Rest", waitsFor: ["fly"] }, { key: "pay", title: "Tip" }]);
  assert.deepEqual([titles(again.added), again.skipped], [["Tip"], [0]]);
});

test("skipping spreads to every entry that waits for a skipped one", async () => {
  const { added, skipped } = await imports(await fresh(), [
    { title: "Tour", waitsFor: ["bus"] },
    { key: "bus", title: "Bus", waitsFor: ["map"] },
    { key: "map", title: "Map", due: "2031-09-31" },
    { key: "map", title: "Atlas" },
    { key: "inn", title: "Inn" },
    { key: "inn", title: "Hostel" },
    { title: "Sleep", waitsFor: ["inn"] },
    { title: "Dine", waitsFor: ["a"] },
    { key: "a", title: "Ask", waitsFor: ["b"] },
    { key: "b", title: "Bid", waitsFor: ["inn", "a"] },
    { key: "c", title: "Cook", waitsFor: ["c"] },
  ]);
  assert.deepEqual([titles(added), skipped], [["Inn", "Sleep"], [0, 1, 2, 3, 5, 7, 8, 9, 10]]);
  assert.deepEqual(added[1].waitsFor, [added[0].id]);
});

test("odd entries are skipped one by one, and odd text is refused whole", async () => {
  const { importTasks } = await load();
  const list = await fresh();
  const odd = [null, "Swim", ["Swim"], {}, { title: "Row", repeatDays: 2 }, { title: "Dive", waitsFor: 5 }];
  const { added, skipped } = await imports(list, [...odd, { title: "Hike" }]);
  assert.deepEqual([titles(added), skipped], [["Hike"], [0, 1, 2, 3, 4, 5]]);
  assert.deepEqual(await imports(list, []), { added: [], skipped: [] });
  for (const text of ["", "[{", "null", JSON.stringify({ title: "Hike" })]) {
    refusal(list, () => importTasks(list, text));
  }
});
