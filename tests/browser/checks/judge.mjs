import { assertAccessible, assertShows, openCase, unfoldAll } from "../support.mjs";

export default async function (page) {
  const poem = await openCase(page, "poem");
  await assertShows(poem.locator(".why"), "Expected to meet", "no rhyme", "Expected to contain");
  await unfoldAll(page);
  await assertShows(poem.locator(".request", { hasText: "of the judge" }), "rhymes", "Roses are red");
  await assertAccessible(page);
}
