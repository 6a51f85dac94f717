// Draws the PNG icons from icon.svg. Run it after changing that file.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { findProgram } from "../../tests/harness/process.ts";

const path = (name: string) => fileURLToPath(new URL(`../static/icons/${name}`, import.meta.url));
const icon = readFileSync(path("icon.svg"), "utf8");
/** Launchers crop a maskable icon to their own shape, so it fills its square and keeps to the middle. */
const maskable = icon
  .replace("0 0 64 64", "-8 -8 80 80")
  .replace(/<rect .*?rx="15"/, '<rect x="-8" y="-8" width="80" height="80"');
const badge = icon.replace(/<rect.*?>/, "").replaceAll("#ffb224", "#fff");

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? findProgram(["chromium"]) });
for (const [name, svg, size] of [
  ["icon-192", icon, 192],
  ["icon-512", icon, 512],
  ["maskable-180", maskable, 180],
  ["maskable-512", maskable, 512],
  ["badge", badge, 96],
] as const) {
  const page = await browser.newPage({ viewport: { width: size, height: size } });
  await page.goto(`data:image/svg+xml,${encodeURIComponent(svg)}`);
  await page.screenshot({ path: path(`${name}.png`), omitBackground: true });
}
await browser.close();
