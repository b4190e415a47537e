// The run as a whole: its counts and its coverage.
import { WORST_FIRST, isFailing, rank } from "./cases.js";
import { byId, count, disclosure, duration, element, joined, table, thousands } from "./dom.js";

/** @param {{label: string, status: string}[]} results */
const byStatus = (results) => WORST_FIRST.map((status) => ({ status, number: results.filter((it) => rank(it) === status).length })).filter(({ number }) => number > 0);

/** @param {{status: string, number: number}} part */
const inWords = ({ status, number }) => (status === "error" ? count(number, "error") : `${thousands(number)} ${status.replace("_", " ")}`);

/**
 * Each result is in one part, so the parts add up to the whole.
 * @param {{label: string, status: string}[]} results
 * @param {string} noun
 */
const countsView = (results, noun) => [element("b", "", count(results.length, noun)), ...byStatus(results).flatMap((part, index) => [index ? ", " : ": ", element("b", part.status, inWords(part))])];

/**
 * The header and the filter count the same cases. A dataset with a verdict stands for its rows, which are counted apart.
 * @param {Run} run
 */
export function showCounts(run) {
  const [cases, rows] = [run.cases.filter((it) => !it.rated), run.cases.filter((it) => it.rated)];
  const datasets = (run.datasets ?? []).flatMap((it) => it.verdict ?? []);
  const parts = byStatus([...cases, ...datasets]);
  document.title = `Agent tests: ${parts.map(inWords).join(", ") || "0 cases"}`;
  byId("run-id").textContent = run.id;
  if (cases.length > 0 || datasets.length === 0) byId("counts").append(...countsView(cases, "case"), datasets.length > 0 ? " · " : "");
  if (datasets.length > 0) byId("counts").append(...countsView(datasets, "dataset"), " (", ...countsView(rows, "row"), ")");
  const spent = run.totals.split("; ").slice(1);
  byId("facts").textContent = joined([...spent, run.passHatK, duration(run.ms), run.interrupted && "interrupted"]);
  for (const { status, number } of parts) byId("shares").appendChild(element("span", status)).style.flexGrow = String(number);
  if (run.cases.some(isFailing)) byId("status").append(new Option("any failure", "failing"));
  for (const { status, number } of byStatus(run.cases)) {
    const ofRows = rows.filter((it) => rank(it) === status).length;
    const counts = rows.length === 0 ? [thousands(number)] : [number > ofRows && count(number - ofRows, "case"), ofRows > 0 && count(ofRows, "row")];
    byId("status").append(new Option(`${status.replace("_", " ")} (${counts.filter(Boolean).join(", ")})`, status));
  }
}

/**
 * @param {string} filter
 * @param {string[]} choices
 */
export function offerChoices(filter, choices) {
  for (const choice of [...new Set(choices)].sort()) byId(filter).append(new Option(choice, choice));
  byId(filter).hidden = choices.length === 0;
}

/** @param {Run} run */
export function coverageView({ coverage: { total, covered, details, unregistered = [] } }) {
  if (total === 0) return null;
  const namesPackages = details.some((tool) => tool.package !== details[0].package);
  const gaps = details.reduce((sum, tool) => sum + tool.gaps.length, 0);
  const withGaps = details.filter((tool) => tool.gaps.length > 0).length;
  const rows = () =>
    details.map((tool) => [
      element("code", "", namesPackages ? `${tool.package}::${tool.name}` : tool.name),
      tool.risk,
      element("b", tool.covered ? "good" : "warn", tool.covered ? "yes" : "no"),
      String(tool.calls),
      tool.suites.join(", "),
      tool.gaps.join("\n"),
    ]);
  const summary = [
    element("h2", "", "Coverage"),
    ` ${covered} of ${count(total, "tool")} executed in passing cases, `,
    gaps > 0 ? element("b", "warn", `${count(gaps, "gap")} in ${count(withGaps, "tool")}`) : element("b", "good", "no gaps"),
    unregistered.length > 0 && element("b", "warn", `, ${count(unregistered.length, "tool")} not registered`),
  ];
  return disclosure("coverage", summary, () => [
    element("p", "quiet", "Only cases that passed count here. A tool that ran in a failing case is not covered by it."),
    table("Coverage", ["Tool", "Risk", "Executed", "Calls", "Suites", "Gaps"], rows()),
    unregistered.length > 0 && element("p", "", "Offered to the model, but not registered and so not counted: ", element("code", "", unregistered.join(", "))),
  ]);
}
