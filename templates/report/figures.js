// The variants side by side, and the rates of assertions and groups. Each rate leads to the cases that did not pass.
import { button, count, disclosure, element, table } from "./dom.js";
import { rateView } from "./rates.js";

/** @typedef {(filters: Record<string, string>) => void} ListCases */

/**
 * @param {Rate} rate
 * @param {() => void} list
 */
function rateWithFailures(rate, list, unchecked = 0) {
  const words = [rate.decided > rate.passed && count(rate.decided - rate.passed, "failure"), unchecked > 0 && `${unchecked} not checked`].filter(Boolean);
  return [rateView(rate), words.length > 0 && " ", words.length > 0 && button(words.join(", "), list, "link")];
}

/**
 * @param {Run} run
 * @param {ListCases} list
 */
export function variantsView({ variants }, list) {
  if (!variants) return null;
  const rows = variants.rows.map(({ name, rate, cells }) => [
    button(name, () => list({ variant: name }), "link"),
    rateWithFailures(rate, () => list({ variant: name, status: "failing" })),
    ...cells,
  ]);
  const differences = variants.differences.map((sentence) => element("p", "", sentence));
  return element("section", "variants", element("h2", "", "Variants"), table("Variants", ["Variant", "Pass rate", ...variants.columns], rows), differences);
}

/**
 * @param {Run} run
 * @param {ListCases} list
 */
export function breakdownsView({ breakdowns = [], datasets = [] }, list) {
  const assertions = breakdowns.flatMap(({ name, assertions }) =>
    assertions.map(({ id, critical, rate, unchecked }) => [
      name,
      [element("code", "", id), critical && element("span", "quiet", " (critical)")],
      rateWithFailures(rate, () => list({ part: `${name}: ${id}` }), unchecked),
    ]),
  );
  const groups = breakdowns.flatMap(({ name, groups }) =>
    groups.map((it) => [name, it.name, rateWithFailures(it.rate, () => list({ part: `${name}: ${it.name}`, status: "failing" })), it.score]),
  );
  /** @type {(title: string, columns: string[], rows: (Child | Child[])[][], isOpen: boolean) => Child} */
  const section = (title, columns, rows, isOpen) => rows.length > 0 && disclosure("breakdown", element("h2", "", title), () => [table(title, columns, rows)], isOpen && rows.length <= 20);
  return [section("Assertions", ["Case", "Assertion", "Pass rate"], assertions, datasets.length > 0), section("Groups", ["Dataset", "Group", "Pass rate", "Score"], groups, true)];
}

/**
 * The groups that a case is in, and the assertions that it has not passed.
 * @param {Case} it
 */
export const partsOf = (it) => [...(it.groups ?? []), ...(it.broken ?? [])].map((part) => `${it.dataset ?? it.whole}: ${part}`);
