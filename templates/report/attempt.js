// An open case: the attempt that is chosen, and the buttons that choose.
import { button, commandView, disclosure, duration, element, joined, table, textBlock } from "./dom.js";
import { timeChart, timelineView } from "./timeline.js";
import { attemptKey, attemptName, besideView, inOrder, stepsInCommon } from "./trials.js";
import { whyView } from "./why.js";

/** @type {Record<string, string>} */
const SIGNS = { passed: "✓", failed: "✗", error: "!" };

/** @param {Attempt} attempt */
function visibilityView({ visibility }) {
  if (!visibility) return null;
  const aspects = Object.entries(visibility);
  const partial = aspects.filter(([, { because }]) => because).map(([aspect]) => aspect);
  const rows = aspects.map(([aspect, { because }]) => [aspect, because ? element("b", "warn", "partial") : "complete", because]);
  const summary = ["What the runner saw: ", partial.length > 0 ? element("b", "warn", `only part of ${partial.join(", ")}`) : "everything"];
  return disclosure("", summary, () => [table("What the runner saw", ["Of", "Seen", "Why not all"], rows)], partial.some((aspect) => aspect !== "usage"));
}

/**
 * @param {Case} it
 * @param {Attempt} attempt
 * @param {Attempt | undefined} beside
 * @param {Child} besideControls
 */
function attemptView(it, attempt, beside, besideControls) {
  const verdict = element("b", attempt.status, attempt.code === "none" ? attempt.status : `${attempt.status} (${attempt.code})`);
  /** @type {(name: string, path: string | null) => Child} */
  const pathView = (name, path) => path && element("p", "quiet", `${name}: `, element("code", "", path));
  return element(
    "div",
    "attempt",
    element("p", "verdict", `${attemptName(attempt)}: `, verdict, element("span", "quiet", ` in ${duration(attempt.ms)}`)),
    attempt.description && element("p", "", attempt.description),
    attempt.status !== "passed" && whyView(attempt),
    it.rerun && commandView("Run it again", it.rerun),
    attempt.row && [element("h3", "", "Row"), table("Row", ["Column", "Value"], attempt.row.map(([column, value]) => [column, textBlock(value)]))],
    besideControls,
    beside ? besideView([attempt, beside]) : [element("h3", "", "Timeline"), timelineView(attempt)],
    visibilityView(attempt),
    disclosure("", "Where the time went", () => [timeChart(attempt)]),
    pathView("Evidence", attempt.folder),
    pathView("Work directory", attempt.workdir),
  );
}

/**
 * @param {HTMLElement} control
 * @param {string} name Finds the control again in the view that takes this one's place.
 */
function named(control, name) {
  control.dataset.control = name;
  return control;
}

/**
 * @param {Attempt} shown
 * @param {Attempt[]} others Those that ended otherwise.
 * @param {Attempt | undefined} beside
 * @param {(other: Attempt | undefined) => void} choose
 */
function besideControls(shown, others, beside, choose) {
  if (others.length === 0) return null;
  // The one that goes along for longest leaves least to explain.
  const nearest = () => others.map((it) => ({ it, common: stepsInCommon(shown, it) })).sort((a, b) => b.common - a.common)[0].it;
  const label = `Put beside ${shown.status === "passed" ? "one that did not pass" : "one that passed"}`;
  const toggle = button(label, () => choose(beside ? undefined : nearest()));
  toggle.ariaPressed = String(beside !== undefined);
  const select = document.createElement("select");
  select.append(...others.map((it) => new Option(attemptName(it), attemptKey(it), false, it === beside)));
  select.ariaLabel = "The attempt beside it";
  select.addEventListener("change", () => choose(others[select.selectedIndex]));
  return element("p", "controls", named(toggle, "beside"), beside && others.length > 1 && named(select, "other"));
}

/**
 * The key of the one that is chosen, else of the one that tells most about the verdict.
 * @param {Case} it
 * @param {Attempt[]} logged
 * @param {string} chosen
 */
export function shownAttempt(it, logged, chosen) {
  const attempts = inOrder(logged);
  const telling = attempts.find((attempt) => attempt.status === it.status && it.status !== "passed") ?? attempts.find((attempt) => attempt.status !== "passed");
  const shown = attempts.find((attempt) => attemptKey(attempt) === chosen) ?? telling ?? attempts.at(0);
  return shown ? attemptKey(shown) : "";
}

/**
 * @param {Case} it
 * @param {Attempt[]} logged
 * @param {Omit<Choice, "requests">} choice
 * @param {(choice: Omit<Choice, "requests">) => void} choose
 */
export function caseContent(it, logged, choice, choose) {
  const attempts = inOrder(logged);
  const about = element("p", "quiet", joined([it.place, it.tags.join(", "), attempts.length === 0 && "no attempt to show"]));
  const shownKey = shownAttempt(it, attempts, choice.attempt);
  const shown = attempts.find((attempt) => attemptKey(attempt) === shownKey);
  if (!shown) return element("div", "content", about, it.rerun && commandView("Run it again", it.rerun));
  const strip = attempts.map((attempt) => {
    const label = `${SIGNS[attempt.status]} ${attemptKey(attempt).replace(/\.1$/, "")}`;
    const made = button(label, () => choose({ attempt: attemptKey(attempt), beside: "" }), attempt.status);
    made.title = made.ariaLabel = `${attemptName(attempt)}: ${attempt.status}`;
    made.ariaPressed = String(attempt === shown);
    return named(made, attemptKey(attempt));
  });
  const others = attempts.filter((attempt) => (attempt.status === "passed") !== (shown.status === "passed"));
  const beside = others.find((attempt) => attemptKey(attempt) === choice.beside);
  const controls = besideControls(shown, others, beside, (other) => choose({ attempt: attemptKey(shown), beside: other ? attemptKey(other) : "" }));
  return element(
    "div",
    "content",
    about,
    attempts.length > 1 && element("p", "controls trials", element("span", "quiet", shown.trial ? "Trials" : "Attempts"), strip),
    attemptView(it, shown, beside, controls),
  );
}
