import assert from "node:assert/strict";
import { assertAccessible, assertShows } from "../support.mjs";

export default async function (page) {
  assert.ok((await page.locator("svg").count()) >= 2);
  await assertShows(page.locator("main"), "Pass rate", "capability flaky");
  await assertAccessible(page);
}
