import assert from "node:assert/strict";
import { assertAccessible, assertShows, openCase, texts, unfold, unfoldAll } from "../support.mjs";

const requestOf = (view, index) => unfold(view.locator(".request").nth(index));

export default async function (page) {
  for (const api of ["chat", "responses", "anthropic", "gemini"]) {
    const view = await openCase(page, `api.${api}`);
    const first = await requestOf(view, 0);
    assert.deepEqual(await texts(first, ".message b, .message pre"), ["user", api]);
    await assertShows(first.locator(".parameters"), "own-choice");
    await assertShows(await unfold(first.locator(".tool")), "save", '"path"');

    const second = await requestOf(view, 1);
    await assertShows(second, `${api} · 3 messages, 2 new`, "1 message as in the last request");
    assert.deepEqual(await texts(second, ".message.new b"), ["assistant", "tool"]);
    await assertShows(second.locator("> .content > .messages"), "calls save", '"path": "out.txt"', "it is saved");
    assert.deepEqual(await texts(await unfold(second.locator(".repeated")), ".message pre"), [api]);
  }

  const view = await openCase(page, "forgetful");
  const first = await requestOf(view, 0);
  assert.deepEqual(await texts(first, ".system pre"), ["Be brief.\nThe key is [REDACTED].\n<img src=x onerror=alert(1)>"]);
  assert.deepEqual(await texts(first, ".badge"), []);

  const second = await requestOf(view, 1);
  await assertShows(second.locator("> summary"), "1 new, 1 dropped", "system, tools, parameters changed");
  assert.deepEqual([await texts(second, ".system del"), await texts(second, ".system ins")], [["brief"], ["thorough"]]);
  assert.deepEqual(await texts(second, ".tool > summary"), ["save new Does save", "search dropped Does search"]);
  assert.deepEqual(await texts(second, ".parameters th:has(.badge)"), ["temperature changed"]);
  await unfoldAll(page);
  assert.deepEqual(await texts(second, ".message.dropped pre"), ["first question"]);
  assert.equal(await page.locator("img").count(), 0);
  await assertAccessible(page);
}
