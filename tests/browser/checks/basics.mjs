import assert from "node:assert/strict";
import { assertShows, styleOf, texts, unfold } from "../support.mjs";

export default async function (page) {
  const labels = () => texts(page, ".label");
  assert.deepEqual(await labels(), ["FAIL", "FAIL", "ERROR", "PASS"]);
  await page.locator(".why").getByText("<img src=x onerror=alert(1)>").first().waitFor();
  assert.equal(await page.locator("img").count(), 0);

  await page.keyboard.press("/");
  await page.keyboard.type("letters");
  assert.deepEqual(await labels(), ["FAIL"]);
  assert.deepEqual(await texts(page, ".timeline div.added"), ["Dear Bo,"]);
  await assertShows(page.locator(".timeline"), "Greet Ada", "100 tokens in", "approve edit", "file_contains.1 fails");
  await unfold(page.locator(".attempt > details", { hasText: "Where the time went" }));
  assert.ok((await page.locator(".times .bar").count()) > 0);

  const background = () => styleOf(page.locator("body"), "backgroundColor");
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  assert.notEqual(await background(), light);
  await page.click("#theme");
  assert.equal(await background(), light);

  await page.fill("#q", "");
  await page.selectOption("#status", "passed");
  assert.deepEqual(await labels(), ["PASS"]);
  await assertShows(page.locator(".coverage > summary"), "1 of 10 tools");
}
