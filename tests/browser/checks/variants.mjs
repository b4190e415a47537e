import assert from "node:assert/strict";
import { assertAccessible, assertShows, listedIds, texts, unfoldAll } from "../support.mjs";

export default async function (page) {
  assert.equal(await page.innerText("#counts"), "1 case: 1 failed · 2 datasets: 1 failed, 1 passed (120 rows: 30 failed, 90 passed)");
  assert.deepEqual((await texts(page, "#status option")).slice(2), ["failed (1 case, 30 rows)", "passed (90 rows)"]);
  assert.equal((await listedIds(page)).length, 100);

  await page.locator(".variants").getByRole("button", { name: "30 failures" }).click();
  assert.equal((await listedIds(page)).length, 30);
  await assertShows(page.locator("#cases"), "qa.2 (says=a)");
  await page.selectOption("#status", "");
  await page.selectOption("#variant", "");
  await page.fill("#q", "qa.60 (says=ab)");
  assert.deepEqual(await listedIds(page), ["qa.60"]);

  await unfoldAll(page);
  await assertShows(page.getByLabel("Groups"), "letter");
  await assertAccessible(page);
}
