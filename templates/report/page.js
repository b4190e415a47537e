// Everything is built with text nodes, so no text from a tool or a model is ever read as markup.

/**
 * @typedef {{at: number, kind: string, title: string, body?: string, tone: string, took?: number}} Entry
 * @typedef {{folder: string, status: string, code: string, ms: number, attempt: number, trial: ?number,
 *   description: ?string, workdir: ?string, entries: Entry[], visibility?: Record<string, {because?: string}>}} Attempt
 * @typedef {{package: string, suite: string, id: string, model: ?string, status: string, label: string, mode: string,
 *   tags: string[], place: string, ms: number, headline: ?string, trials: ?string, spend: ?string}} Case
 * @typedef {{name: string, package: string, risk: string, covered: boolean, calls: number, suites: string[], gaps: string[]}} Tool
 * @typedef {{id: string, totals: string, interrupted: boolean, ms: number, cases: Case[], modelColumns: string[],
 *   models: string[][], coverage: {total: number, covered: number, details: Tool[]}}} Run
 */

const PAGE_SIZE = 200;
const OPENED_FAILURES = 3;
const WORST_FIRST = ["failed", "error", "inconclusive", "not_run", "flaky", "passed", "skipped"];
/** @type {Record<string, string>} */
const TIME_GOES_TO = { model: "model", judge: "judge", result: "tools", hook: "hooks" };

/** @param {string} id */
const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @param {string} id */
const data = (id) => JSON.parse(byId(id).textContent ?? "");
/** @param {number} ms */
const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(2)} s`);
/** @param {Case} it */
const rank = (it) => (it.label === "FLAKY" ? "flaky" : it.status);
/** @param {(string | null | false)[]} parts */
const joined = (parts) => parts.filter(Boolean).join(" · ");

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string[]} columns
 * @param {(Node | string)[][]} rows
 */
function table(columns, rows) {
  const head = element("tr", "", ...columns.map((name) => element("th", "", name)));
  return element("table", "", head, ...rows.map((cells) => element("tr", "", ...cells.map((cell) => element("td", "", cell)))));
}

/** @param {Attempt} attempt */
function timeChart(attempt) {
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
  return element("div", "times", ...cells);
}

/** @param {Attempt} attempt */
function visibilityView({ visibility }) {
  if (!visibility) return [];
  const rows = Object.entries(visibility).map(([aspect, { because }]) => [aspect, because ? element("b", "bad", "partial") : "complete", because ?? ""]);
  return [element("h3", "", "What the runner saw"), table(["Of", "Seen", "Why not all"], rows)];
}

/** @param {Entry} entry */
function timelineItem(entry) {
  /** @param {string} line */
  const diffLine = (line) => element("span", line[0] === "+" ? "added" : line[0] === "-" ? "removed" : "", line);
  const body = entry.body ?? "";
  const text = element("pre", "", ...(entry.kind === "file" ? body.split("\n").map(diffLine) : [body]));
  return element(
    "li",
    "",
    element("span", "quiet", duration(entry.at)),
    element("b", entry.tone, entry.kind),
    element("div", "", entry.title, text),
    element("span", "quiet", entry.took ? duration(entry.took) : ""),
  );
}

/**
 * @param {Attempt} attempt
 * @param {boolean} isOpen
 */
function attemptView(attempt, isOpen) {
  const name = attempt.trial ? `Trial ${attempt.trial}, attempt ${attempt.attempt}` : `Attempt ${attempt.attempt}`;
  const verdict = element("b", attempt.status, attempt.code === "none" ? attempt.status : `${attempt.status} (${attempt.code})`);
  const view = element(
    "details",
    "attempt",
    element("summary", "", `${name}: `, verdict, element("span", "quiet", ` in ${duration(attempt.ms)}`)),
    element("p", "", attempt.description ?? ""),
    element("p", "quiet", "Evidence: ", element("code", "", attempt.folder), ...(attempt.workdir ? [" · Work directory: ", element("code", "", attempt.workdir)] : [])),
    ...visibilityView(attempt),
    element("h3", "", "Where the time went"),
    timeChart(attempt),
    element("h3", "", "Timeline"),
    element("ol", "timeline", ...attempt.entries.map(timelineItem)),
  );
  view.toggleAttribute("open", isOpen);
  return view;
}

/**
 * @param {Case} it
 * @param {number} index
 * @param {boolean} namesPackages
 */
function caseView(it, index, namesPackages) {
  const where = element("span", "quiet", `${namesPackages ? `${it.package} ` : ""}${it.suite} `);
  const facts = joined([it.trials, it.mode === "replay" && "replayed", it.spend, duration(it.ms)]);
  const summary = element(
    "summary",
    "",
    element("span", `label ${rank(it)}`, it.label),
    element("span", "", where, element("b", "", it.id), it.model ? ` (${it.model})` : ""),
    element("span", "quiet", facts),
    element("code", "headline quiet", it.headline ?? ""),
  );
  const view = element("details", "case", summary);
  const fill = () => {
    /** @type {Attempt[]} */
    const attempts = data(`case-${index}`);
    const telling = attempts.findLast((attempt) => attempt.status === it.status) ?? attempts.at(-1);
    const about = element("p", "quiet", joined([it.place, it.tags.join(", "), attempts.length === 0 && "no attempt to show"]));
    view.append(about, ...attempts.map((attempt) => attemptView(attempt, attempt === telling)));
  };
  view.addEventListener("toggle", fill, { once: true });
  return view;
}

/** @param {Run} run */
function showOverview(run) {
  document.title = `Agent tests: ${run.totals}`;
  byId("run-id").textContent = run.id;
  byId("totals").textContent = joined([run.totals, duration(run.ms), run.interrupted && "interrupted"]);
  for (const status of WORST_FIRST) {
    const count = run.cases.filter((it) => rank(it) === status).length;
    if (count === 0) continue;
    byId("shares").appendChild(element("span", status)).style.flexGrow = String(count);
    byId("status").append(new Option(`${status.replace("_", " ")} (${count})`, status));
  }
  new Set(run.cases.map((it) => it.suite)).forEach((suite) => byId("suite").append(new Option(suite)));
  [...new Set(run.cases.flatMap((it) => it.tags))].sort().forEach((tag) => byId("tag").append(new Option(tag, tag)));
  byId("models").hidden = run.models.length === 0;
  byId("models").append(table(run.modelColumns, run.models));
  const { total, covered, details } = run.coverage;
  const rows = details.map((tool) => [
    tool.name,
    tool.risk,
    element("b", tool.covered ? "good" : "bad", tool.covered ? "yes" : "no"),
    String(tool.calls),
    tool.suites.join(", "),
    tool.gaps.join("\n"),
  ]);
  byId("coverage").hidden = total === 0;
  byId("coverage").firstElementChild?.append(element("b", "", "Coverage"), `: ${covered} of ${total} tools executed in passing cases`);
  byId("coverage").append(table(["Tool", "Risk", "Executed", "Calls", "Suites", "Gaps"], rows));
}

/** @param {Run} run */
function showCases(run) {
  const namesPackages = run.cases.some((it) => it.package !== run.cases[0]?.package);
  const all = run.cases
    .map((it, index) => ({ it, index, words: joined([it.package, it.suite, it.id, it.model, it.place, it.headline, ...it.tags]).toLowerCase() }))
    .sort((a, b) => WORST_FIRST.indexOf(rank(a.it)) - WORST_FIRST.indexOf(rank(b.it)));
  const list = byId("cases");
  let matching = all;
  const showMore = () => {
    const page = matching.slice(list.childElementCount, list.childElementCount + PAGE_SIZE);
    const views = page.map(({ it, index }) => caseView(it, index, namesPackages));
    list.append(...views);
    byId("more").hidden = list.childElementCount === matching.length;
    byId("more").textContent = `Show more (${matching.length - list.childElementCount} left)`;
    return views;
  };
  const filter = () => {
    const wanted = byId("search").value.toLowerCase().split(/\s+/);
    const [status, suite, tag] = ["status", "suite", "tag"].map((id) => byId(id).value);
    matching = all.filter(
      ({ it, words }) =>
        (!status || rank(it) === status) && (!suite || it.suite === suite) && (!tag || it.tags.includes(tag)) && wanted.every((word) => words.includes(word)),
    );
    byId("matches").textContent = `${matching.length} of ${all.length} cases`;
    list.replaceChildren();
    return showMore();
  };
  byId("filters").addEventListener("input", filter);
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  byId("more").addEventListener("click", () => showMore()[0]?.querySelector("summary")?.focus());
  const failures = all.filter(({ it }) => it.status === "failed" || it.status === "error").length;
  filter().slice(0, Math.min(failures, OPENED_FAILURES)).forEach((view) => view.toggleAttribute("open", true));
}

/** @param {KeyboardEvent} event */
function moveByKey(event) {
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement || event.ctrlKey || event.metaKey) return;
  if (event.key === "/") {
    event.preventDefault();
    byId("search").focus();
  } else if (event.key === "j" || event.key === "k") {
    const current = document.activeElement?.closest(".case");
    const next = event.key === "j" ? current?.nextElementSibling : current?.previousElementSibling;
    (next ?? current ?? byId("cases").firstElementChild)?.querySelector("summary")?.focus();
  }
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

/** @type {Run} */
const run = data("run");
showOverview(run);
showCases(run);
document.addEventListener("keydown", moveByKey);
byId("theme").addEventListener("click", switchTheme);
