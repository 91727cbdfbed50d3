import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { add, fresh, given, oldList, opened, refusal, tasksOf, titles } from "./lists.ts";

function assertDistinct(ids: unknown[], count: number) {
  assert.ok(ids.every((id) => typeof id === "string" && id !== ""));
  assert.equal(new Set(ids).size, count, `${ids}`);
}

test("twin lists that add, copy, repeat and remove alike share no new id", async () => {
  const origin = await fresh();
  const { id } = add(origin, "Feed the hens", { due: "2031-06-01", repeatDays: 1 });
  const ids = [id];
  for (const list of [await opened(origin.save()), await opened(origin.save())]) {
    const gone = add(list, "Mend the coop");
    given(list.remove(gone.id));
    add(list, "Mend the coop");
    given(list.copy(id));
    given(list.complete(id));
    ids.push(gone.id, ...tasksOf(list).map((task) => task.id));
  }
  assertDistinct(ids, 9);
});

test("two devices give their first task different ids", () => {
  const program = `
    const { createTodoList } = await import("/workspace/src/index.ts");
    const made = createTodoList();
    const list = made.value ?? made;
    list.add({ title: "Feed the hens" });
    console.log(list.all()[0].id);`;
  const flags = ["--experimental-transform-types", "--no-warnings", "--input-type=module"];
  const device = () =>
    execFileSync(process.execPath, [...flags, "-e", program], { encoding: "utf8", env: {} }).trim();
  assertDistinct([device(), device()], 2);
});

test("a numbered list is renewed once, with its links intact", async () => {
  const list = await opened(
    oldList({ title: "Sow beans", waitsFor: ["2"] }, { title: "Dig bed", tags: ["plot"] }),
  );
  const [sow, dig] = tasksOf(list);
  assertDistinct([sow.id, dig.id, "1", "2"], 4);
  assert.deepEqual([sow.waitsFor, dig.tags], [[dig.id], ["plot"]]);
  refusal(list, () => list.complete(sow.id));
  assert.deepEqual(tasksOf(await opened(list.save())), [sow, dig]);
});

test("merging appends only the tasks that are missing", async () => {
  const phone = await fresh();
  const shared = add(phone, "Order straw");
  const desktop = await opened(phone.save());
  given(phone.update(shared.id, { title: "Order hay" }));
  add(phone, "Oil the gate");
  const bales = add(desktop, "Stack bales", { waitsFor: [shared.id] });
  const theirs = [bales, add(desktop, "Oil the gate")];
  given(phone.merge(desktop.save()));
  given(phone.merge(desktop.save()));
  assert.deepEqual(titles(tasksOf(phone).slice(0, 2)), ["Order hay", "Oil the gate"]);
  assert.deepEqual(tasksOf(phone).slice(2), theirs);
  for (const text of ["{]", "[]", "null"]) refusal(phone, () => phone.merge(text));
});

test("numbered lists merge without their numbers getting crossed", async () => {
  const pair = (first: string, second: string) =>
    oldList({ title: first }, { title: second, waitsFor: ["1"] });
  const list = await opened(pair("Pick plums", "Make jam"));
  given(list.merge(pair("Shear ewes", "Card wool")));
  given(list.merge(pair("Cut reeds", "Patch roof")));
  const tasks = tasksOf(list);
  assertDistinct([...tasks.map((task) => task.id), "1", "2"], 8);
  assert.deepEqual(
    tasks.map((task) => task.waitsFor),
    [[], [tasks[0].id], [], [tasks[2].id], [], [tasks[4].id]],
  );
});
