// Why an attempt did not pass.
import { diffView } from "./diff.js";
import { button, count, element, table, textBlock, thousands } from "./dom.js";

const SHOWN_REASONS = 10;

/** @param {Place} place */
function placeView({ file, line, pieces: [before, meant, after] }) {
  const source = (before || meant || after) && element("pre", "", before.trimStart(), meant && element("u", "", meant), after);
  return element("div", "place", element("code", "quiet", `${file}:${line}`), source);
}

/** @param {Reason} reason */
function valuesView({ expected, actual, diff, relation = "" }) {
  if (diff) return diffView(diff, ["Expected", "Actual"]);
  if (expected === undefined) return null;
  /** @type {(name: string, text: string) => HTMLElement} */
  const side = (name, text) => element("div", "", element("b", "quiet", name), text ? textBlock(text) : element("i", "quiet", "empty"));
  return element("div", "values", side(`Expected ${relation}`.trim(), expected), typeof actual === "string" && side("Actual", actual));
}

/** @param {Reason} reason */
function reasonView(reason) {
  const title = reason.title.split("`").map((piece, index) => (index % 2 ? element("code", "", piece) : piece));
  return element(
    "div",
    "reason",
    element("p", "bad title", title),
    reason.message && textBlock(reason.message),
    valuesView(reason),
    reason.cutAt !== undefined && element("p", "quiet", `Both are cut at ${thousands(reason.cutAt)} characters. The attempt's events.jsonl has the whole output.`),
    reason.place && placeView(reason.place),
  );
}

/** @param {Unchecked[]} unchecked */
function uncheckedView(unchecked) {
  const rows = unchecked.map((it) => [element("code", "", it.id), textBlock(`${it.negated ? "not " : ""}${it.expected}`), placeView(it.place)]);
  const title = "Expected, and not checked because of the error";
  return element("div", "unchecked", element("h4", "", title), table(title, ["Assertion", "Expected", "Where"], rows));
}

/** @param {Attempt} attempt */
export function whyView(attempt) {
  const reasons = attempt.reasons ?? [];
  const rest = reasons.slice(SHOWN_REASONS);
  const more = button(`Show ${count(rest.length, "more failure")}`, () => {
    const views = element("div", "", rest.map(reasonView));
    views.tabIndex = -1;
    more.replaceWith(views);
    views.focus();
  });
  return element(
    "div",
    "why",
    element("h3", "", "Why"),
    reasons.length === 0 && reasonView({ title: "no assertion was evaluated" }),
    reasons.slice(0, SHOWN_REASONS).map(reasonView),
    rest.length > 0 && more,
    attempt.unchecked?.length ? uncheckedView(attempt.unchecked) : null,
  );
}
