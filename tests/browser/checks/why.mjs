import assert from "node:assert/strict";
import { assertShows, openCase, openIds, texts } from "../support.mjs";

export default async function (page) {
  assert.deepEqual(await openIds(page), ["invoice", "prose", "wrong-arguments"]);

  const invoice = await openCase(page, "invoice");
  assert.equal((await texts(invoice, "h3"))[0], "Why");
  // The keys come in another order, which is no difference.
  assert.deepEqual(await texts(invoice, ".why div.removed"), ['  "total": 120']);
  assert.deepEqual(await texts(invoice, ".why div.added"), ['  "total": 102']);
  const [expected, actual] = await Promise.all(["removed", "added"].map((side) => invoice.locator(`.why div.${side}`).boundingBox()));
  assert.ok(expected.y === actual.y && expected.x < actual.x);
  await assertShows(invoice.locator(".place"), "tests/ai/suites/capability/invoice.test.toml:5", 'type = "output_equals"');

  await invoice.getByRole("button", { name: "Copy" }).click();
  await invoice.getByText("Copied").waitFor();
  console.log(`copied: ${await page.evaluate(() => navigator.clipboard.readText())}`);

  const prose = await openCase(page, "prose");
  assert.deepEqual([await texts(prose, ".why del"), await texts(prose, ".why ins")], [["Monday", "noon"], ["Friday", "dusk"]]);

  // A call's other arguments are not what the assertion objects to.
  const call = await openCase(page, "wrong-arguments");
  assert.deepEqual(await texts(call, ".why div.added"), ['    "city": "Bonn"']);
  assert.deepEqual(await texts(call, ".why .values pre"), ["7", '"7"']);

  const crash = await openCase(page, "crash");
  await assertShows(crash.locator(".reason"), "runtime_exception", "the tool is upset");
  assert.deepEqual(await texts(crash, ".unchecked tbody th"), ["outcome", "never-reached"]);
  await assertShows(crash.locator(".unchecked"), '"success"', '"receipt.txt exists"', "crash.test.toml:3");
}
