import assert from "node:assert/strict";
import { assertAccessible, assertShows, listedIds, openCase, openIds, rateLabels } from "../support.mjs";

export default async function (page) {
  await assertShows(page.locator("#counts"), "1 case: 1 passed · 1 dataset: 1 passed (4 rows: 1 failed, 3 passed)");
  assert.deepEqual(await openIds(page), []);
  const datasets = page.locator(".datasets");
  await assertShows(datasets, "PASS", "needs 75%", "4 rows in rows.csv");
  assert.match((await rateLabels(datasets))[0], /^pass rate 75%, 95% interval 30% to 95%/);
  await datasets.getByRole("button", { name: "capability qa" }).click();
  assert.deepEqual(await listedIds(page), ["qa.3", "qa.1", "qa.2", "qa.4"]);
  await assertShows(await openCase(page, "qa.3"), "Row", "<b>odd</b>");
  await assertAccessible(page);
}
