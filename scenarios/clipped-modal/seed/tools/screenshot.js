import { launch, openDialog } from "./browser.js";

const [size = "", path] = process.argv.slice(2);
if (!/^\d+x\d+$/.test(size) || !path) {
  console.error("Usage: npm run screenshot -- WIDTHxHEIGHT FILE.png");
  process.exit(2);
}
const browser = await launch();
const page = await openDialog(browser, ...size.split("x").map(Number));
await page.screenshot({ path });
await browser.close();
console.log(path);
