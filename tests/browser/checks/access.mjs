import assert from "node:assert/strict";
import { assertAccessible, assertShows, caseOf, listedIds, openIds, unfoldAll } from "../support.mjs";

export default async function (page) {
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  const focused = () => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
  const tabTo = async (start) => {
    for (let presses = 0; !(await focused()).startsWith(start); presses++) {
      assert.ok(presses < 30, `Tab does not reach "${start}"`);
      await press("Tab");
    }
  };

  await press("j", "j", "Enter", "j", "k", "k", "Space");
  assert.deepEqual(await openIds(page), ["wrong-arguments"]);

  await press("/");
  await page.keyboard.type("polite");
  await press("Enter", "Enter");
  assert.deepEqual([await listedIds(page), await openIds(page)], [["greet"], ["greet"]]);
  const greet = caseOf(page, "greet");
  await tabTo("Trial 5");
  await press("Enter");
  assert.equal(await focused(), "Trial 5: failed");
  await tabTo("Request 1");
  await press("Enter");
  await greet.locator(".system pre").waitFor();
  await press("k");
  await tabTo("Put beside");
  await press("Space");
  await assertShows(greet.locator(".beside"), "Trial 5: failed", "Trial 1: passed");
  await unfoldAll(page);
  await assertAccessible(page);

  await press("/", "Control+a", "Backspace");
  await greet.getByRole("button", { name: "Put beside" }).press("Enter");
  await unfoldAll(page);
  await assertAccessible(page);
}
