import assert from "node:assert/strict";
import { assertShows, openIds } from "../support.mjs";

export default async function (page) {
  await assertShows(page.locator(".sweep"), "1 finding (1 waived)", "the proxy resumes streams");
  assert.equal(await page.locator(".sweep .bad").count(), 0);
  await page.locator(".sweep").getByRole("button", { name: "no-false-success" }).click();
  assert.equal((await openIds(page)).length, 1);
}
