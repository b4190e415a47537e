import assert from "node:assert/strict";
import { assertShows, openCase, rateLabels, styleOf, texts } from "../support.mjs";

export default async function (page) {
  const greet = await openCase(page, "greet");
  assert.deepEqual(await texts(greet, ".trials button"), ["✓ 1", "✗ 2", "✓ 3", "✓ 4", "✗ 5"]);
  assert.deepEqual(await rateLabels(greet), ["pass rate 60%, 95% interval 23% to 88%, needs 80%"]);
  await assertShows(greet.locator(".verdict"), "Trial 2: failed");

  await greet.getByRole("button", { name: "Put beside one that passed" }).click();
  await greet.getByLabel("The attempt beside it").selectOption("3.1");
  await page.reload();
  assert.deepEqual(await texts(greet, ".beside h4"), ["Trial 2: failed", "Trial 3: passed"]);
  // The model's words and the work directories have differed before that.
  await assertShows(greet.locator(".beside"), "Where they part", "3 steps in common");
  assert.deepEqual([await texts(greet, ".parting del"), await texts(greet, ".parting ins")], [["Bo"], ["Ada"]]);

  const contract = await openCase(page, "contract");
  assert.deepEqual(await texts(contract, ".timeline div.removed, .timeline div.added"), ["Pay within 30 days.", "Pay within 14 days."]);

  const red = await styleOf(greet.locator(".label"), "color");
  const denied = await openCase(page, "denied");
  await assertShows(denied.locator(".timeline"), "deny erase", "approval_denied");
  const colors = await denied.locator("*").evaluateAll((all) => all.map((it) => getComputedStyle(it).color));
  assert.ok(!colors.includes(red));
}
