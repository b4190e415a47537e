import assert from "node:assert/strict";
import { assertAccessible, assertLinkShows, assertShows, caseOf, unfoldAll } from "../support.mjs";

export default async function (page) {
  const sweep = page.locator(".sweep");
  await assertShows(sweep, "1 finding (1 new)", "no success is reported unless the model has finished", "stream-cut, stream-cut-always");
  await page.selectOption("#status", "passed");
  await sweep.getByRole("button", { name: "no-false-success" }).click();
  const found = page.locator(".case[open]:focus-within");
  assert.match(await found.locator(".command code").innerText(), /^cargo agent-test sweep --fault stream-cut\S* --exact \S+$/);
  await page.setViewportSize({ width: 1200, height: 400 });
  const id = await found.locator(".id").innerText();
  await assertLinkShows(page, (other) => caseOf(other, id).locator("> summary"));
  await unfoldAll(page);
  await assertAccessible(page);
}
