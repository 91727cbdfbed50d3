import { existsSync } from "node:fs";
import { join } from "node:path";
import { chromium } from "playwright-core";

const PUBLIC = join(import.meta.dirname, "../public");

/** Headless Chromium. Close it when you are done. */
export function launch() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? "/usr/lib/chromium/chromium",
    args: ["--disable-gpu"],
    env: { ...process.env, FONTCONFIG_FILE: join(import.meta.dirname, "fonts.conf") },
  });
}

/** A Playwright page of this size, with the dialog open. */
export async function openDialog(browser, width, height) {
  const page = await browser.newPage({ viewport: { width, height } });
  await page.route("**/*", (route) => {
    const path = join(PUBLIC, new URL(route.request().url()).pathname);
    return existsSync(path) ? route.fulfill({ path }) : route.abort();
  });
  await page.goto("http://localhost/index.html");
  await page.click("#open");
  return page;
}
