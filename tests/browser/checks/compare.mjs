import assert from "node:assert/strict";
import { assertAccessible, assertShows, rateLabels, unfoldAll } from "../support.mjs";

export default async function (page) {
  await assertShows(page.locator("header"), "regressions found", "from 100% to 0%");
  assert.deepEqual(await rateLabels(page), ["pass rate 100%, 95% interval 57% to 100%", "pass rate 0%, 95% interval 0% to 43%"]);
  await unfoldAll(page);
  await assertShows(page.locator("main"), "human-live who", "1 case with no change", "capability steady");
  await assertAccessible(page);
}
