import { assertShows } from "../support.mjs";

export default async function (page) {
  await assertShows(page.locator(".why"), "file_contains.1 failed", "Expected", "stale", "Actual", "fresh");
}
