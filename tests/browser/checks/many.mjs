import assert from "node:assert/strict";
import { listedIds, openCase, openIds } from "../support.mjs";

export default async function (page) {
  assert.equal(await page.innerText("#counts"), "10,000 cases: 10,000 passed");
  assert.equal((await listedIds(page)).length, 100);
  await page.click("#more");
  assert.equal((await listedIds(page)).length, 200);

  await page.fill("#q", "case-9999 haystack");
  await openCase(page, "case-9999");
  await page.fill("#q", "");
  await page.reload();
  assert.deepEqual([(await listedIds(page)).length, await openIds(page)], [101, ["case-9999"]]);
}
