// Drives a page in headless Chromium: node page.mjs PAGE CHECK...
// Each CHECK names a file of checks/, and tests/cli/page.rs makes the run that it expects.
// With --time in their place, this prints how long the page takes to show its first case.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const { chromium } = createRequire(import.meta.url)("playwright-core");
const [file, ...checks] = process.argv.slice(2);
const executablePath = process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"]).toString().trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-background-networking", "--disable-component-update"] });
const viewport = { width: 1200, height: 1000 };
const page = await browser.newPage({ viewport, permissions: ["clipboard-read", "clipboard-write"] });

/** @type {string[]} */
const trouble = [];
page.on("pageerror", (error) => trouble.push(error.message));
page.on("dialog", (dialog) => trouble.push(dialog.message()));
page.on("request", (request) => request.url().startsWith("file:") || trouble.push(request.url()));

try {
  const started = performance.now();
  await page.goto(pathToFileURL(file).href);
  assert.deepEqual(trouble, []);
  if (checks[0] === "--time") {
    await page.locator(".case").first().waitFor();
    console.log(((performance.now() - started) / 1000).toFixed(2));
  } else {
    for (const check of checks) {
      await (await import(`./checks/${check}.mjs`)).default(page);
      assert.deepEqual(trouble, []);
      await page.goto("about:blank");
      await page.setViewportSize(viewport);
      await page.goto(pathToFileURL(file).href);
    }
    console.log("the page works");
  }
} finally {
  await browser.close();
}
