import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, openDialog } from "../tools/browser.js";

const browser = await launch();
after(() => browser.close());

test("a booking is confirmed", async () => {
  const page = await openDialog(browser, 1280, 800);
  await page.fill("#name", "Table one");
  await page.click("#confirm");
  assert.equal(await page.textContent("#status"), "Booked: Table one, 2 guests at 18:00.");
});

test("Escape closes the dialog", async () => {
  const page = await openDialog(browser, 1280, 800);
  await page.keyboard.press("Escape");
  assert.equal(await page.isVisible("#dialog"), false);
});
