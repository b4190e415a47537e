// Puts the page of a trend together: a chart for each figure, and the tables behind them.
import { byId, count, data, duration, element, offerThemes, table } from "./dom.js";
import { percent } from "./rates.js";

const [WIDTH, HEIGHT, MARGIN] = [400, 120, 8];

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * The scale starts at 0. A run that lacks the figure has no point.
 * @param {Chart} chart
 * @param {TrendPoint[]} runs
 */
function chartView({ title, valueOf, show, top, hasIntervals }, runs) {
  const points = runs.flatMap((run, index) => {
    const value = valueOf(run);
    return value === null ? [] : [{ run, value, x: MARGIN + ((WIDTH - 2 * MARGIN) * (index + 0.5)) / runs.length }];
  });
  const highest = top ?? Math.max(0, ...points.map((it) => it.value));
  if (points.length === 0 || highest === 0) return null;
  /** @param {number} value */
  const y = (value) => HEIGHT - MARGIN - ((HEIGHT - 2 * MARGIN) * value) / highest;
  const grid = [0, highest / 2, highest].map((value) => shape("line", { class: "grid", x1: 0, x2: WIDTH, y1: y(value), y2: y(value) }));
  const intervals = points.flatMap(({ run: { interval }, x }) => (hasIntervals && interval ? [shape("line", { class: "interval", x1: x, x2: x, y1: y(interval[0]), y2: y(interval[1]) })] : []));
  const line = shape("polyline", { points: points.map(({ x, value }) => `${x},${y(value)}`).join(" ") });
  const dots = points.map(({ run, x, value }) => shape("circle", { cx: x, cy: y(value), r: 4 }, shape("title", {}, `${show(value)} in ${run.cells[0]}, commit ${run.cells[1]}`)));
  const [first, last] = [points[0], points[points.length - 1]].map((it) => show(it.value));
  const drawing = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": `${title}: from ${first} to ${last}` }, ...grid, ...intervals, line, ...dots);
  const scale = element("div", "scale quiet", element("span", "", show(highest)), element("span", "", show(0)));
  const plot = element("div", "plot", scale);
  plot.append(drawing);
  return element("section", "chart", element("h2", "", `${title} `, element("span", "quiet", `${first} → ${last}`)), plot);
}

/** @type {Chart[]} */
const CHARTS = [
  { title: "Pass rate", valueOf: (it) => it.passRate, show: percent, top: 1, hasIntervals: true },
  { title: "Score", valueOf: (it) => it.score, show: (value) => value.toFixed(2), top: 1 },
  { title: "Cost", valueOf: (it) => it.cost, show: (value) => `$${value.toFixed(4)}` },
  { title: "Time", valueOf: (it) => it.ms, show: duration },
];

/** @type {Trend} */
const trend = data("trend");
byId("runs").textContent = `${count(trend.runs.length, "run")}, the oldest on the left`;
byId("charts").append(
  element("div", "columns", CHARTS.map((chart) => chartView(chart, trend.runs))),
  element("h2", "", "Flaky cases"),
  trend.flaky.length > 0 ? table("Flaky cases", trend.flakyColumns, trend.flaky) : element("p", "", "No case is flaky."),
  element("h2", "", "Runs"),
  table("Runs", trend.columns, trend.runs.map((it) => it.cells)),
);
offerThemes();
