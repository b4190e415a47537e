import assert from "node:assert/strict";
import { assertShows, listedIds, openCase, texts } from "../support.mjs";

export default async function (page) {
  await page.selectOption("#status", "flaky");
  assert.deepEqual(await listedIds(page), ["flaky"]);
  const flaky = await openCase(page, "flaky");
  assert.deepEqual(await texts(flaky, ".trials button"), ["✗ 1", "✓ 2"]);
  await assertShows(flaky, "FLAKY", "Attempt 1: failed");
}
