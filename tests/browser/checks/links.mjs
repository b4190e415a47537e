import assert from "node:assert/strict";
import { assertLinkShows, caseOf, listedIds, loadWith, openCase, texts, unfold } from "../support.mjs";

export default async function (page) {
  await page.setViewportSize({ width: 1200, height: 500 });
  assert.equal((await listedIds(page)).at(3), "greet");
  const greet = await openCase(page, "greet");
  await greet.getByRole("button", { name: "Trial 4: passed" }).click();
  await assertLinkShows(page, (other) => caseOf(other, "greet").locator("> summary"));

  await unfold(greet.locator(".request").nth(1));
  await page.waitForURL(/requests=2$/);
  await assertLinkShows(page, (other) => caseOf(other, "greet").locator('.request[open][data-number="2"] > summary'));

  // It is listed before the case that was opened earlier.
  await caseOf(page, "prose").locator("> summary").click();
  await openCase(page, "prose");
  await assertLinkShows(page, (other) => caseOf(other, "prose").locator("> summary"));

  // Only the seventh request of the run, which is the third trial's, got these words.
  await loadWith(page, "");
  await page.fill("#q", '"Thought 6."');
  assert.match((await texts(await openCase(page, "greet"), ".verdict"))[0], /^Trial 3: passed/);
}
