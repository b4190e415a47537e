// A case's attempts in order, and two of them side by side from where they part.
import { markWords } from "./diff.js";
import { count, disclosure, element } from "./dom.js";
import { timelineItem } from "./timeline.js";

/** A model words the same decision differently each time, so only what was done counts as a step. */
const NO_STEPS = ["model", "judge", "waiting", "note", "output", "unseen"];

/** @param {Attempt[]} attempts */
export const inOrder = (attempts) => attempts.toSorted((a, b) => (a.trial ?? 0) - (b.trial ?? 0) || a.attempt - b.attempt);

/** @param {Attempt} it */
export const attemptKey = (it) => (it.trial ? `${it.trial}.${it.attempt}` : `${it.attempt}`);

/** @param {Attempt} it */
export const attemptName = (it) => (it.trial ? `Trial ${it.trial}${it.attempt > 1 ? `, attempt ${it.attempt}` : ""}` : `Attempt ${it.attempt}`);

/**
 * The places of its steps among the entries, and what tells each from another.
 * @param {Attempt} attempt
 */
function stepsOf({ entries, directory }) {
  const steps = entries.map(({ kind, title, body = "" }, place) => ({ kind, place, text: `${kind}\n${title}\n${directory ? body.replaceAll(directory, ".") : body}` }));
  return steps.filter(({ kind }) => !NO_STEPS.includes(kind));
}

/**
 * @param {Attempt} one
 * @param {Attempt} other
 */
export function stepsInCommon(one, other) {
  const [ones, others] = [one, other].map(stepsOf);
  const first = ones.findIndex((step, index) => step.text !== others[index]?.text);
  return first < 0 ? ones.length : first;
}

/** @param {Attempt[]} pair */
export function besideView(pair) {
  const common = stepsInCommon(pair[0], pair[1]);
  const steps = pair.map(stepsOf);
  const afterCommon = steps.map((it) => (common > 0 ? it[common - 1].place + 1 : 0));
  const parting = pair.map((attempt, side) => attempt.entries[steps[side][common]?.place]);
  const marked = parting[0] && parting[0].kind === parting[1]?.kind && parting[0].kind !== "file" && markWords(parting[0].body ?? "", parting[1].body ?? "");
  const columns = pair.map((attempt, side) => {
    const items = attempt.entries.slice(afterCommon[side]).map((entry) => {
      if (entry !== parting[side]) return timelineItem(entry);
      const item = timelineItem(entry, marked ? [entry.title, element("pre", "", marked[side])] : undefined);
      item.classList.add("parting");
      return item;
    });
    const heading = element("h4", "", `${attemptName(attempt)}: `, element("span", attempt.status, attempt.status));
    return element("div", "", heading, element("ol", "timeline", items), !parting[side] && element("p", "quiet", "It has no further step."));
  });
  const shared = () => [element("ol", "timeline", pair[0].entries.slice(0, afterCommon[0]).map((entry) => timelineItem(entry)))];
  return element(
    "div",
    "beside",
    element("h3", "", parting.some(Boolean) ? "Where they part" : "They take the same steps"),
    common > 0 && disclosure("", `${count(common, "step")} in common`, shared),
    element("div", "columns", columns),
  );
}
