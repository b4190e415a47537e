import assert from "node:assert/strict";
import { assertShows, listedIds, texts, unfoldAll } from "../support.mjs";

export default async function (page) {
  assert.equal(await page.innerText("#counts"), "9 cases: 4 failed, 1 error, 1 flaky, 2 passed, 1 skipped");
  assert.equal((await listedIds(page)).length, 9);
  assert.match(await page.innerText("#facts"), /^1,650 tokens/);

  await unfoldAll(page);
  const gaps = (await texts(page, ".coverage td[data-column=Gaps]")).filter(Boolean);
  assert.ok(gaps.length > 0);
  await assertShows(page.locator(".coverage"), "Only cases that passed count");
  assert.deepEqual(await texts(page, ".coverage > summary .warn"), [`${gaps.join("\n").split("\n").length} gaps in ${gaps.length} tools`]);

  const tables = await page.locator("table").all();
  assert.ok(tables.length > 3);
  for (const table of tables) {
    assert.ok(await table.getAttribute("aria-label"));
    const headings = await texts(table, "thead th[scope=col]");
    assert.equal(headings.filter(Boolean).length, await table.locator("tbody tr:first-child > *").count());
  }
}
