// Each dataset's pass rate over its rows, and its verdict if it has one.
import { button, count, element, table, thousands } from "./dom.js";
import { percent, rateView } from "./rates.js";

/** @param {Dataset} dataset */
function verdictView({ verdict, rate }) {
  if (!verdict) return element("span", "quiet", "each row has its own");
  const needs = rate.needed !== undefined && element("span", "quiet", ` needs ${percent(rate.needed)}`);
  return [element("b", verdict.status, verdict.label), needs, verdict.score && `\n${verdict.score}`, verdict.reason && `\n${verdict.reason}`];
}

/**
 * @param {Dataset[]} datasets
 * @param {(dataset: Dataset) => void} listRows
 */
export function datasetsView(datasets, listRows) {
  const rows = datasets.map((it) => [
    button(it.name, () => listRows(it), "link"),
    verdictView(it),
    rateView(it.rate),
    [it.selected < it.rows && `${thousands(it.selected)} of `, `${count(it.rows, "row")} in `, element("code", "", it.file)],
  ]);
  return rows.length > 0 && element("section", "datasets", element("h2", "", "Datasets"), table("Datasets", ["Dataset", "Verdict", "Pass rate", "Rows"], rows));
}
