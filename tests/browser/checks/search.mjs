import assert from "node:assert/strict";
import { addressOf, caseOf, listedIds, loadWith, openCase, openIds, texts, unfold } from "../support.mjs";

async function findsWhatWasSaid(page) {
  for (const [query, ids] of [
    ["POLITE", ["greet"]], // the system prompt
    ['"is written"', ["greet"]], // the agent's answer
    ["bonn", ["wrong-arguments"]], // an argument
    ["[nowhere", []],
    ["approval_denied", ["denied"]], // a result
    ["polite bonn", []],
  ]) {
    await page.fill("#q", query);
    assert.deepEqual(await listedIds(page), ids, query);
  }
  await page.fill("#q", "polite");
  assert.deepEqual(await texts(page, ".excerpt"), ["… You write short, polite letters. …"]);
  assert.deepEqual(await texts(page, ".excerpt mark"), ["polite"]);
  await page.fill("#q", "");
}

export default async function (page) {
  const state = async () => ({
    controls: await Promise.all(["#q", "#status", "#suite"].map((control) => page.inputValue(control))),
    listed: await listedIds(page),
    open: await openIds(page),
    attempts: await texts(page, ".case[open] .verdict"),
  });
  const go = async (delta) => {
    await page.evaluate((steps) => new Promise((resolve) => (addEventListener("popstate", () => resolve()), history.go(steps))), delta);
    return state();
  };
  const atFirst = await state();
  await page.locator("#q").pressSequentially("dear");
  const searched = await state();
  await page.selectOption("#suite", "human-live");
  const greet = await openCase(page, "greet");
  const opened = await state();
  await greet.getByRole("button", { name: "Trial 4: passed" }).click();
  const chosen = await state();
  assert.deepEqual([chosen.controls, chosen.listed], [["dear", "", "human-live"], ["greet"]]);
  assert.match(chosen.attempts[0], /^Trial 4/);
  assert.match(await addressOf(page), /#q=dear&suite=human-live&.*open=human-live\/greet&attempt=4\.1$/);

  await page.reload();
  assert.deepEqual(await state(), chosen);
  assert.deepEqual(await go(-1), opened);
  assert.deepEqual(await go(-1), searched);
  assert.deepEqual(await go(-1), atFirst);
  assert.deepEqual(await go(3), chosen);

  await unfold(greet.locator(".request").first());
  await page.selectOption("#status", "passed");
  assert.deepEqual(await listedIds(page), []);
  await page.selectOption("#status", "");
  assert.deepEqual(await state(), chosen);
  assert.equal(await caseOf(page, "greet").locator(".request[open]").count(), 1);

  await page.selectOption("#suite", "");
  await findsWhatWasSaid(page);

  await loadWith(page, "#status=bogus&open=nothing&open=human-live/greet&attempt=99&beside=%");
  assert.deepEqual([await listedIds(page), await openIds(page)], [atFirst.listed, ["greet"]]);
}
