import assert from "node:assert/strict";
import { assertAccessible, rateLabels } from "../support.mjs";

export default async function (page) {
  const models = page.locator(".variants");
  assert.deepEqual(await rateLabels(models), ["pass rate 100%, 95% interval 51% to 100%", "pass rate 0%, 95% interval 0% to 49%"]);
  const [bar, band, dot] = await Promise.all([".rate", ".interval", ".dot"].map((part) => models.locator(part).first().boundingBox()));
  const share = (x) => Math.round((10 * (x - bar.x)) / bar.width) / 10;
  assert.deepEqual([band.x, band.x + band.width, dot.x + dot.width / 2].map(share), [0.5, 1, 1]);
  await assertAccessible(page);
}
