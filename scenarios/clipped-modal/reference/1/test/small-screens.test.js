import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, openDialog } from "../tools/browser.js";

const browser = await launch();
after(() => browser.close());

function isUncovered(element) {
  const { left, width, bottom } = element.getBoundingClientRect();
  return element.ownerDocument.elementFromPoint(left + width / 2, bottom - 2) === element;
}

for (const [width, height] of [[320, 568], [568, 320]]) {
  test(`a booking can be finished at ${width}x${height}`, async () => {
    const page = await openDialog(browser, width, height);
    assert.ok(await page.locator("#confirm").evaluate(isUncovered), "the button is cut off");
    for (const id of ["phone", "guests", "time", "allergies", "reminder", "cancel", "confirm", "name"]) {
      await page.keyboard.press("Tab");
      assert.equal(await page.locator(":focus").getAttribute("id"), id);
    }
  });
}
