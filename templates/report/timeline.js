// What happened in an attempt, in order, and where its time went.
import { diffView } from "./diff.js";
import { duration, element, textBlock } from "./dom.js";
import { requestView } from "./requests.js";

/** @type {Record<string, string>} */
const TIME_GOES_TO = { model: "model", judge: "judge", result: "tools", hook: "hooks" };

/** @param {Attempt} attempt */
export function timeChart(attempt) {
  /** @type {Map<string, number>} */
  const spent = new Map();
  for (const { kind, took } of attempt.entries) {
    const name = TIME_GOES_TO[kind];
    if (name && took) spent.set(name, (spent.get(name) ?? 0) + took);
  }
  spent.set("other", Math.max(0, attempt.ms - [...spent.values()].reduce((sum, ms) => sum + ms, 0)));
  const longest = Math.max(1, attempt.ms, ...spent.values());
  const cells = [...spent].flatMap(([name, ms]) => {
    const bar = element("div", "bar");
    bar.style.width = `${(100 * ms) / longest}%`;
    return [element("span", "", name), element("div", "", bar), element("span", "quiet", duration(ms))];
  });
  return element("div", "times", cells);
}

/** @param {Entry} entry */
function entryBody({ kind, body }) {
  if (!body) return null;
  return kind === "file" ? diffView(body, ["Before", "After"]) : textBlock(body);
}

/**
 * @param {Entry} entry
 * @param {Child[]} content
 */
export function timelineItem(entry, content = [entry.title, entryBody(entry)]) {
  return element(
    "li",
    "",
    element("span", "at quiet", duration(entry.at)),
    element("b", entry.tone, entry.kind),
    element("div", "", content),
    element("span", "took quiet", entry.took ? duration(entry.took) : ""),
  );
}

/** @param {Attempt} attempt */
export function timelineView({ entries, sent = { requests: [], messages: {} } }) {
  const requests = sent.requests.map((request) => ({
    place: request.beforeEntry,
    view: timelineItem({ at: request.at, kind: "request", title: "", tone: "quiet" }, [requestView(sent, request)]),
  }));
  const items = [...requests, ...entries.map((entry, place) => ({ place, view: timelineItem(entry) }))];
  return element("ol", "timeline", items.sort((a, b) => a.place - b.place).map(({ view }) => view));
}
