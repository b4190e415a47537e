// Pass rates, drawn on a scale from 0 to 100%.
import { element, thousands } from "./dom.js";

/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;

/**
 * A dot at the rate, a band for its interval, and a tick at the rate that is needed.
 * @param {Rate} rate
 */
export function rateBar({ passed, decided, interval, needed }) {
  /** @type {(className: string, from: number, to?: number) => HTMLElement} */
  const mark = (className, from, to) => {
    const made = element("span", className);
    made.style.left = `${100 * from}%`;
    if (to !== undefined) made.style.width = `${100 * (to - from)}%`;
    return made;
  };
  if (decided === 0) return null;
  const bar = element("span", "rate", interval && mark("interval", ...interval), needed !== undefined && mark("needed", needed), mark("dot", passed / decided));
  const words = [`pass rate ${percent(passed / decided)}`, interval && `95% interval ${interval.map(percent).join(" to ")}`, needed !== undefined && `needs ${percent(needed)}`];
  bar.role = "img";
  bar.title = bar.ariaLabel = words.filter(Boolean).join(", ");
  return bar;
}

/**
 * The bar with its figures.
 * @param {Rate} rate
 */
export function rateView(rate) {
  if (rate.decided === 0) return element("span", "quiet", "no verdict");
  const interval = rate.interval ? `, ${Math.round(100 * rate.interval[0])}–${percent(rate.interval[1])}` : "";
  const figures = element("span", "quiet", ` (${thousands(rate.passed)} of ${thousands(rate.decided)}${interval})`);
  return element("span", "rated", rateBar(rate), element("span", "", element("b", "", percent(rate.passed / rate.decided)), figures));
}
