import assert from "node:assert/strict";
import { assertAccessible, assertShows, texts, unfoldAll } from "../support.mjs";

export default async function (page) {
  await assertShows(page.locator("header"), "no regression found");
  assert.match(await page.innerText("#runs"), /^Before: \S+ · After: \S+$/);
  await assertShows(page.getByLabel("Changes"), "tools [echo] → [] in 2 trials, [echo] in 2 trials; steps 2 → 1.5");
  await assertShows(page.getByLabel("Datasets"), "capability qa", "passed", "12 of 12");
  await unfoldAll(page);
  const rows = Array.from({ length: 12 }, (_, index) => `capability qa.${index + 1}`);
  assert.deepEqual(await texts(page.getByLabel("No change"), "tbody th"), rows);
  await assertAccessible(page);
}
