import assert from "node:assert/strict";
import { test } from "node:test";
import { add, fresh, given, oldList, opened, refusal, tasksOf, timed } from "./lists.ts";

/** Both `add` and `update` take each good value of the field, and refuse each bad one by name. */
async function judges(field: object, good: unknown[], bad: unknown[]) {
  const [name] = Object.keys(field);
  const list = await fresh();
  const draft = { title: "Bake rye", due: "2031-08-01" };
  const { id } = add(list, draft.title, draft);
  for (const value of good) {
    given(list.add({ ...draft, [name]: value }));
    given(list.update(id, { [name]: value }));
  }
  for (const value of bad) {
    assert.match(refusal(list, () => list.add({ ...draft, [name]: value })), RegExp(name));
    assert.match(refusal(list, () => list.update(id, { [name]: value })), RegExp(name));
  }
}

test("titles and tags are measured in their stored form", async () => {
  await judges({ title: true }, ["x", ` ${"y".repeat(100)} `], ["", "  ", "y".repeat(101), 7, null]);
  await judges({ tags: true }, [[], [..."abcde", "#A", " b"]], [[..."abcdef"], ["#"], [" "], [3], "ab"]);
  const list = await fresh();
  const { id, title } = add(list, "  Knead ", { tags: ["dough"] });
  given(list.update(id, { title: " Prove  " }));
  assert.deepEqual([title, tasksOf(list)[0].title], ["Knead", "Prove"]);
  assert.match(refusal(list, () => list.add({})), /title/);
  assert.match(refusal(list, () => list.renameTag("dough", " # ")), /tags/);
});

test("days must exist, and a repeat never loses its due date", async () => {
  const badDays = ["2031-02-29", "2100-02-29", "2031-04-31", "2031-8-1", "2031-08-01T10:00Z", "", 20310801];
  await judges({ due: true }, ["2032-02-29", null], badDays);
  await judges({ repeatDays: true }, [1, 365, null], [0, 366, 1.5, "7", NaN]);
  const list = await fresh();
  const undated = add(list, "Buy flour").id;
  const weekly = add(list, "Feed starter", { due: "2031-08-01", repeatDays: 7 }).id;
  for (const call of [
    () => list.add({ title: "Sift", repeatDays: 2 }),
    () => list.update(undated, { repeatDays: 2 }),
    () => list.update(weekly, { due: null }),
  ]) {
    assert.match(refusal(list, call), /due|repeatDays/);
  }
  given(list.update(weekly, { due: null, repeatDays: null }));
});

test("a long circle of waiting is refused, and a diamond is not", async () => {
  await judges({ waitsFor: true }, [[]], [["nobody"], "nobody", [4]]);
  const list = await fresh();
  const mix = add(list, "Mix").id;
  const shape = add(list, "Shape", { waitsFor: [mix] }).id;
  const heat = add(list, "Heat", { waitsFor: [mix] }).id;
  const bake = add(list, "Bake", { waitsFor: [shape, heat] }).id;
  const slice = add(list, "Slice").id;
  given(list.update(slice, { waitsFor: [bake, shape] }));
  for (const other of [mix, shape, slice]) {
    assert.match(refusal(list, () => list.update(mix, { waitsFor: [other] })), /waitsFor/);
  }
});

test("one refusal lists all faults and keeps none of the good fields", async () => {
  await judges({ priority: true }, ["low", "high"], ["urgent", "", 2]);
  const list = await fresh();
  const { id } = add(list, "Scrub trays");
  const bad = { priority: "top", due: "soon", repeatDays: -1, tags: [""], waitsFor: ["nobody"] };
  await timed(() => {
    const added = refusal(list, () => list.add({ ...bad, title: "" }));
    const edited = refusal(list, () => list.update(id, { ...bad, title: "Rinse trays" }));
    assert.match(added, /title/);
    for (const name of Object.keys(bad)) {
      for (const words of [added, edited]) assert.match(words, RegExp(name));
    }
  });
});

test("saved rubbish stays usable, but cannot be entered again", async () => {
  const saved = oldList(
    { title: "", due: "2031-02-30", tags: [..."abcdefg"] },
    { title: "Wipe oven", repeatDays: 4 },
    { title: "Hen", waitsFor: ["4"] },
    { title: "Egg", waitsFor: ["3"] },
  );
  const list = await fresh();
  given(list.merge(saved));
  assert.equal(tasksOf(await opened(saved)).length, 4);
  const [blank, undated, hen, egg] = tasksOf(list).map((task) => task.id);
  for (const id of [blank, undated, hen]) given(list.update(id, { priority: "high" }));
  given(list.update(blank, { title: "Named at last" }));
  given(list.copy(blank));
  given(list.complete(undated));
  given(list.update(blank, { waitsFor: [hen] }));
  given(list.update(egg, { waitsFor: [] }));
  assert.match(refusal(list, () => list.update(blank, { due: "2031-02-31" })), /due/);
  assert.deepEqual([tasksOf(list)[4].due, tasksOf(list)[4].tags.length], ["2031-02-30", 7]);
});
