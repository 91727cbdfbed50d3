import { existsSync } from "node:fs";
import { createRequire } from "node:module";

// From the pinned kit, whatever the project holds. The project's code runs only in the browser.
const { chromium } = createRequire("/")("playwright-core");

// One tab needs one process, and none of the pages that Chromium loads for its own interface.
const LEAN = ["--single-process", "--no-zygote", "--kiosk", "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,Translate"];

/** With the profile's first window, since a second one would cost as much again. */
export const launch = () =>
  chromium.launchPersistentContext("", {
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-smooth-scrolling", ...LEAN],
    env: { ...process.env, FONTCONFIG_FILE: "/opt/oracle/fonts.conf" },
    reducedMotion: "reduce",
  });

export async function pageOf(browser) {
  const [page] = browser.pages();
  // The suite's own limit is the only clock, so that a busy machine fails no test.
  page.setDefaultTimeout(0);
  await page.route("**/*", (route) => {
    const path = `/workspace/public${new URL(route.request().url()).pathname}`;
    return existsSync(path) ? route.fulfill({ path }) : route.abort();
  });
  return page;
}

/** Loads the page anew, since a closed dialog remembers how far it was scrolled, and opens it from the keyboard. */
export async function openDialog(page, viewport) {
  await page.setViewportSize(viewport);
  await page.goto("http://localhost/index.html");
  await page.evaluate(`document.getElementById("open").focus()`);
  await page.keyboard.press("Enter");
  await settle(page);
}

/** Waits until two frames in a row have every element in the same place. */
export function settle(page) {
  return page.evaluate(`(async () => {
    const places = () => JSON.stringify([...document.querySelectorAll("[id]")].map((e) => e.getBoundingClientRect()));
    const frame = () => new Promise(requestAnimationFrame);
    for (let last, frames = 0; last !== places() && frames < 120; frames += 2) {
      last = places();
      await frame();
      await frame();
    }
  })()`);
}

/**
 * By id: an element's box, its text's size, and how much of it a finger could reach. That asks the
 * browser what lies on top at five points, so clipping and covering both count.
 */
export function look(page, ids) {
  return page.evaluate(`Object.fromEntries(${JSON.stringify(ids)}.map((id) => {
    const element = document.getElementById(id);
    const { left, right, top, bottom, width, height } = element.getBoundingClientRect();
    const [x, y] = [left + width / 2, top + height / 2];
    const points = [[x, y], [x, top + 2], [x, bottom - 2], [left + 2, y], [right - 2, y]];
    const hits = points.filter((point) => element.contains(document.elementFromPoint(...point))).length;
    const scale = element.offsetHeight ? height / element.offsetHeight : 0;
    const text = parseFloat(getComputedStyle(element).fontSize) * scale;
    return [id, { x, y, width, height, text, shown: hits === 5 ? "wholly" : hits ? "partly" : "not" }];
  }))`);
}

export const focused = (page) => page.evaluate("document.activeElement.id");
