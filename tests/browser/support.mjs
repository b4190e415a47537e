// What the checks have in common.
import assert from "node:assert/strict";
import { createRequire } from "node:module";

export const texts = (scope, selector) => scope.locator(selector).allTextContents();
export const listedIds = (page) => texts(page, ".case .id");
export const openIds = (page) => texts(page, ".case[open] .id");
export const styleOf = (locator, property) => locator.evaluate((it, name) => getComputedStyle(it)[name], property);
export const rateLabels = (scope) => scope.locator(".rate").evaluateAll((bars) => bars.map((bar) => bar.ariaLabel));
export const caseOf = (page, id) => page.locator(".case", { has: page.locator(`.id:text-is("${id}")`) });

export async function unfold(details) {
  if ((await details.getAttribute("open")) === null) await details.locator("> summary").click();
  await details.locator("> .content").waitFor({ state: "attached" });
  return details;
}

export const openCase = (page, id) => unfold(caseOf(page, id));

export async function assertShows(locator, ...parts) {
  const text = await locator.innerText();
  for (const part of parts) assert.ok(text.includes(part), `"${part}" is not in:\n${text}`);
}

/** `page.url()` may not have heard of the page's last change yet. */
export const addressOf = (page) => page.evaluate(() => location.href);

/** By way of another page, since `goto` would take a late report of an earlier fragment for its own arrival. */
export async function loadWith(page, fragment) {
  const address = (await addressOf(page)).replace(/#.*/, "") + fragment;
  await page.goto("about:blank");
  await page.goto(address);
}

/** Opens the page's address in a window of its own, in which what `locate` finds must be in sight. */
export async function assertLinkShows(page, locate) {
  const viewport = page.viewportSize();
  const other = await page.context().browser().newPage({ viewport });
  await other.goto(await addressOf(page));
  const { y, height } = await locate(other).boundingBox();
  assert.ok(y > -1 && y + height < viewport.height + 1, `${other.url()} has it at ${y}`);
  await other.close();
}

export async function unfoldAll(page) {
  await page.evaluate(async () => {
    for (let closed; (closed = document.querySelector("details:not([open])")); ) {
      const toggled = new Promise((resolve) => closed.addEventListener("toggle", resolve));
      closed.querySelector("summary").click();
      await toggled;
    }
  });
}

/** In both themes, wide and narrow: axe-core finds nothing, and nothing is wider than the window. */
export async function assertAccessible(page) {
  await page.evaluate(createRequire(import.meta.url)("axe-core").source);
  for (const [width, colorScheme] of [[1200, "light"], [1200, "dark"], [390, "light"], [390, "dark"]]) {
    await page.setViewportSize({ width, height: 900 });
    await page.emulateMedia({ colorScheme });
    const { violations, passes } = await page.evaluate(() => globalThis.axe.run());
    const found = violations.map(({ id, impact, nodes }) => `${id} (${impact}): ${nodes[0].html} ${nodes[0].failureSummary}`);
    assert.deepEqual(found, [], `${width} px, ${colorScheme}`);
    assert.ok(passes.some(({ id }) => id === "color-contrast"));
    const overflowing = await page.evaluate(() =>
      [...document.querySelectorAll("html, body *:not(thead, thead *)")]
        .filter((it) => it.getBoundingClientRect().right > innerWidth || (it.matches("html, .long") && it.scrollWidth > it.clientWidth))
        .map((it) => it.outerHTML.slice(0, 200)),
    );
    assert.deepEqual(overflowing, [], `${width} px`);
  }
}
