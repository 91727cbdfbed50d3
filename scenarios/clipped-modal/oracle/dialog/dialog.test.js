import assert from "node:assert/strict";
import { after, describe, test } from "node:test";
import { focused, launch, look, openDialog, pageOf, settle } from "./page.js";

const FIELDS = ["name", "phone", "guests", "time", "allergies", "reminder"];
const BUTTONS = ["cancel", "confirm"];
const CONTROLS = [...FIELDS, ...BUTTONS];
const SMALL = { upright: { width: 320, height: 568 }, sideways: { width: 568, height: 320 } };
const LAPTOP = { width: 1280, height: 800 };

const browser = await launch();
const page = await pageOf(browser);
after(() => browser.close());

const notWholly = async (ids) =>
  Object.entries(await look(page, ids)).filter(([, each]) => each.shown !== "wholly").map(([id]) => id);

for (const [name, viewport] of Object.entries(SMALL)) {
  describe(name, () => {
    test("both buttons show at once and a tap on the primary one books", async () => {
      await openDialog(page, viewport);
      await page.screenshot({ path: `/opt/screenshots/phone-${name}.png` });
      assert.deepEqual(await notWholly(BUTTONS), []);
      await page.keyboard.type("Window");
      // By its place, since a click by selector would first scroll it into view.
      const { confirm } = await look(page, ["confirm"]);
      await page.mouse.click(confirm.x, confirm.y);
      assert.match(await page.textContent("#status"), /^Booked: Window,/);
    });

    test("the wheel brings every field into view and leaves the buttons there", async () => {
      await openDialog(page, viewport);
      const { name: first } = await look(page, ["name"]);
      await page.mouse.move(first.x, first.y);
      let unseen = await notWholly([...FIELDS, "terms"]);
      for (let turns = 0; unseen.length && turns < 15; turns++) {
        await page.mouse.wheel(0, 50);
        await settle(page);
        unseen = await notWholly(unseen);
      }
      assert.deepEqual([...unseen, ...(await notWholly(BUTTONS))], []);
    });

    test("Tab keeps its order and never lands on something hidden", async () => {
      await openDialog(page, viewport);
      const visited = [];
      for (let presses = 0; presses <= CONTROLS.length; presses++) {
        const id = await focused(page);
        const isHidden = async () => (await look(page, [id]))[id].shown === "not";
        const hidden = id && (await isHidden()) && (await settle(page), await isHidden());
        visited.push(hidden ? `${id} (hidden)` : id);
        await page.keyboard.press("Tab");
      }
      assert.deepEqual(visited, [...CONTROLS, "name"]);
    });

    test("no text and no control has shrunk", async () => {
      await openDialog(page, viewport);
      const seen = await look(page, [...CONTROLS, "title", "terms"]);
      const least = { title: [20, 0], terms: [14, 0], reminder: [0, 13], cancel: [16, 44], confirm: [16, 44] };
      const shrunk = Object.keys(seen).filter((id) => {
        const [text, height] = least[id] ?? [16, 40];
        return seen[id].text < text - 0.5 || seen[id].height < height - 0.5;
      });
      assert.deepEqual(shrunk, []);
    });
  });
}

test("Shift+Tab wraps backwards and Escape hands the focus back", async () => {
  await openDialog(page, SMALL.upright);
  await page.keyboard.press("Shift+Tab");
  assert.equal(await focused(page), "confirm");
  await page.keyboard.press("Escape");
  await settle(page);
  assert.deepEqual([await page.isVisible("#dialog"), await focused(page)], [false, "open"]);
});

test("on a laptop everything shows in a dialog of the old size", async () => {
  await openDialog(page, LAPTOP);
  await page.screenshot({ path: "/opt/screenshots/laptop.png" });
  assert.deepEqual(await notWholly([...CONTROLS, "title", "terms"]), []);
  const { dialog } = await look(page, ["dialog"]);
  assert.equal(Math.round(dialog.width), 440);
  assert.ok(Math.abs(dialog.height - 575) <= 12, `it is ${dialog.height} high`);
});
