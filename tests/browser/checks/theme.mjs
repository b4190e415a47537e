import assert from "node:assert/strict";
import { styleOf } from "../support.mjs";

export default async function (page) {
  const color = () => styleOf(page.locator("body"), "color");
  const light = await color();
  await page.click("#theme");
  const dark = await color();
  assert.notEqual(dark, light);
  await page.reload();
  assert.equal(await color(), dark);
}
