// Drives a run's index.html in headless Chromium: node page.mjs PAGE [SCREENSHOT_PREFIX]
// With --time in place of a prefix, it prints how long the page takes to show its first case.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const [file, extra] = process.argv.slice(2);
const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking", "--disable-component-update"] });
const page = await browser.newPage({ viewport: { width: 1200, height: 1000 } });

/** @type {string[]} */
const trouble = [];
page.on("pageerror", (error) => trouble.push(error.message));
page.on("dialog", (dialog) => trouble.push(dialog.message()));
page.on("request", (request) => request.url().startsWith("file:") || trouble.push(request.url()));
const labels = () => page.locator(".label").allTextContents();
const background = () => page.locator("body").evaluate((body) => getComputedStyle(body).backgroundColor);

async function check() {
  assert.deepEqual(await labels(), ["FAIL", "FAIL", "ERROR", "PASS"]);
  await page.getByText("<img src=x onerror=alert(1)>").first().waitFor();
  assert.equal(await page.locator("img").count(), 0);

  await page.keyboard.press("/");
  await page.keyboard.type("letters");
  assert.deepEqual(await labels(), ["FAIL"]);
  await page.locator("#search").blur();
  await page.keyboard.press("j");
  await page.keyboard.press("Enter");
  await page.locator(".added", { hasText: "+Dear Bo," }).waitFor();
  const timeline = await page.locator(".timeline").innerText();
  for (const part of ["Greet Ada", "100 tokens in", "approve edit", "file_contains.1 fails"]) assert.ok(timeline.includes(part), part);
  assert.ok((await page.locator(".times .bar").count()) > 0);

  const light = await background();
  if (extra) await page.screenshot({ path: `${extra}-light.png` });
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  if (extra) await page.screenshot({ path: `${extra}-dark.png` });

  await page.fill("#search", "");
  await page.selectOption("#status", "passed");
  assert.deepEqual(await labels(), ["PASS"]);
  assert.match(await page.locator("#coverage summary").innerText(), /1 of 10 tools/);
  assert.deepEqual(trouble, []);
  console.log("the page works");
}

try {
  const started = performance.now();
  await page.goto(pathToFileURL(file).href);
  await page.locator(".case").first().waitFor();
  if (extra === "--time") console.log(((performance.now() - started) / 1000).toFixed(2));
  else await check();
} finally {
  await browser.close();
}
