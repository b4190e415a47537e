// Puts the page of a comparison together.
import { byId, count, data, disclosure, element, offerThemes, table } from "./dom.js";
import { rateView } from "./rates.js";

/** @type {Record<string, string>} */
const CHANGE_TONES = { broken: "bad", regressed: "bad", too_few_trials: "warn", not_significant: "warn", undecided: "warn", improved: "good", fixed: "good" };

/** @param {ComparedSide | null} side */
function sideView(side) {
  if (!side) return element("span", "quiet", "absent");
  return side.rate.decided > 1 ? rateView(side.rate) : element("span", side.status, side.status.replace("_", " "));
}

/**
 * @param {string} name
 * @param {ComparedCase[]} cases
 */
function casesTable(name, cases) {
  const rows = cases.map((it) => [it.name, element("b", CHANGE_TONES[it.change] ?? "quiet", it.label), sideView(it.before), sideView(it.after), it.details]);
  return table(name, ["Case", "Change", "Before", "After", "Details"], rows);
}

/** @param {ComparedDataset[]} datasets */
function datasetsTable(datasets) {
  const rows = datasets.map(({ name, sides }) => [name, ...sides.map(({ status, rate }) => [status && element("b", status, `${status} `), rateView(rate)])]);
  return table("Datasets", ["Dataset", "Before", "After"], rows);
}

/** @type {Comparison} */
const comparison = data("compared");
const { verdict } = comparison;
const tone = comparison.regressed ? "bad" : comparison.undecided > 0 ? "warn" : "good";
const changed = comparison.cases.filter((it) => it.change !== "same");
const same = comparison.cases.filter((it) => it.change === "same");

document.title = `Agent tests: ${verdict}`;
Object.assign(byId("verdict"), { textContent: verdict, className: tone });
byId("runs").textContent = `Before: ${comparison.before} · After: ${comparison.after}`;
byId("conclusion").textContent = comparison.conclusion;
byId("comparison").append(
  element(
    "div",
    "comparison",
    comparison.datasets.length > 0 && [element("h2", "", "Datasets"), datasetsTable(comparison.datasets)],
    changed.length > 0 && [element("h2", "", "Changes"), casesTable("Changes", changed)],
    same.length > 0 && disclosure("same", element("h2", "", `${count(same.length, "case")} with no change`), () => [casesTable("No change", same)]),
  ),
);
offerThemes();
