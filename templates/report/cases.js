// The list of cases. It shows what the address says, and each of its controls changes the address.
import { FILTERS, noChoice, readAddress, writeAddress } from "./address.js";
import { caseContent, shownAttempt } from "./attempt.js";
import { byId, count, data, duration, element, joined, thousands } from "./dom.js";
import { partsOf } from "./figures.js";
import { rateBar } from "./rates.js";
import { unfoldRequests, unfoldedRequests } from "./requests.js";
import { attemptsWith, excerpt, hasWords, highlight, wordsOf } from "./search.js";

const PAGE_SIZE = 100;
const OPENED_FAILURES = 3;
export const WORST_FIRST = ["failed", "error", "inconclusive", "not_run", "flaky", "passed", "skipped"];

/** @param {{label: string, status: string}} it */
export const rank = (it) => (it.label === "FLAKY" ? "flaky" : it.status);

/**
 * Also a case that has passed with some trials that did not.
 * @param {Case} it
 */
export const isFailing = (it) => ["failed", "error"].includes(it.status) || (it.rate !== undefined && it.rate.passed < it.rate.decided);

export class CaseList {
  /** Kept while they are filtered out, so that what was unfolded in them stays so. @type {Map<Listed, {view: HTMLElement, shows: string}>} */
  #rows = new Map();
  #limit = PAGE_SIZE;
  #isTyping = false;
  /** @type {Record<string, string>} */
  #filters = {};
  /** @type {Map<string, Choice>} */
  #open = new Map();

  /** @param {Run} run */
  constructor({ cases, datasets = [] }) {
    this.namesPackages = cases.some((it) => it.package !== cases[0].package);
    /** @param {Case} it */
    const keyOf = (it) => `${this.namesPackages ? `${it.package}/` : ""}${it.suite}/${it.id}${it.variant ? `@${it.variant}` : ""}`;
    const listed = cases.map((it, index) => ({ it, index, key: keyOf(it) }));
    const passing = new Set(datasets.filter((it) => it.verdict?.status === "passed").map((it) => it.name));
    /**
     * A row whose dataset has passed is not why the run is red.
     * @param {Case} it
     */
    const urgency = (it) => (it.dataset && passing.has(it.dataset) && it.status !== "passed" && it.status !== "skipped" ? "flaky" : rank(it));
    /** @type {Listed[]} */
    this.all = WORST_FIRST.flatMap((status) => listed.filter(({ it }) => urgency(it) === status));
    this.firstFailures = this.all.slice(0, OPENED_FAILURES).filter(({ it }) => ["failed", "error"].includes(urgency(it)));
    this.whole = cases.some((it) => it.rated) ? `${thousands(cases.length)} cases and rows` : count(cases.length, "case");
  }

  start() {
    byId("filters").addEventListener("input", ({ target }) => {
      // One search is one step back, however many letters it has.
      const isStep = !(this.#isTyping && target === byId("q"));
      this.#filter(Object.fromEntries(FILTERS.map((name) => [name, byId(name).value])), isStep);
      this.#isTyping = target === byId("q");
    });
    byId("q").addEventListener("change", () => (this.#isTyping = false));
    byId("filters").addEventListener("submit", (event) => {
      event.preventDefault();
      byId("cases").querySelector("summary")?.focus();
    });
    byId("more").addEventListener("click", () => {
      const known = new Set(byId("cases").children);
      this.#limit += PAGE_SIZE;
      this.#show();
      [...byId("cases").children].find((view) => !known.has(view))?.querySelector("summary")?.focus();
    });
    byId("cases").addEventListener("toggle", () => requestAnimationFrame(() => this.#highlight()), true);
    addEventListener("popstate", () => this.#follow());
    this.#follow();
    if (readAddress().open) this.#scrollToLastOpened();
  }

  #scrollToLastOpened() {
    const shown = new Map([...this.#rows].filter(([, { view }]) => view.isConnected).map(([{ key }, { view }]) => [key, view]));
    const view = [...this.#open.keys()].flatMap((key) => shown.get(key) ?? []).at(-1);
    view?.scrollIntoView();
    view?.querySelector(".request[open] > summary")?.scrollIntoView({ block: "nearest" });
  }

  /**
   * @param {string} key
   * @param {Choice} choice
   */
  #openLast(key, choice) {
    this.#open.delete(key);
    this.#open.set(key, choice);
  }

  /**
   * @param {Record<string, string>} filters Those that are left out are cleared.
   */
  #filter(filters, isStep = true) {
    this.#filters = filters;
    this.#limit = PAGE_SIZE;
    this.#commit(isStep);
  }

  /**
   * Filters, and goes to the first match.
   * @param {Record<string, string>} filters
   */
  list(filters) {
    this.#filter(filters);
    byId("cases").querySelector("summary")?.focus();
  }

  /** @param {Listed} listed */
  reveal(listed) {
    this.#openLast(listed.key, this.#open.get(listed.key) ?? noChoice());
    this.#filter({});
    const { view } = this.#row(listed);
    view.querySelector("summary")?.focus();
    view.scrollIntoView();
  }

  #follow() {
    const { filters, open } = readAddress();
    this.#filters = filters;
    this.#open = open ?? new Map(this.firstFailures.map(({ key }) => [key, noChoice()]));
    this.#isTyping = false;
    this.#show();
  }

  /** @param {boolean} isStep */
  #commit(isStep) {
    this.#isTyping = false;
    this.#show();
    writeAddress({ filters: this.#filters, open: this.#open }, isStep);
  }

  #show() {
    for (const name of FILTERS) {
      const [control, value] = [byId(name), this.#filters[name] ?? ""];
      if (control.value !== value) control.value = value;
      // A link from another run may name a choice that this one lacks.
      if (control.value !== value) control.value = this.#filters[name] = "";
    }
    const { q = "", status, suite, tag, dataset, variant, part } = this.#filters;
    const words = wordsOf(q);
    /** @param {Case} it */
    const fits = (it) =>
      (!status || (status === "failing" ? isFailing(it) : rank(it) === status)) &&
      (!suite || it.suite === suite) &&
      (!tag || it.tags.includes(tag)) &&
      (!dataset || it.dataset === dataset) &&
      (!variant || it.variant === variant) &&
      (!part || partsOf(it).includes(part));
    const matching = this.all.filter((listed) => fits(listed.it) && hasWords(listed, words));
    const shown = matching.filter(({ key }, place) => place < this.#limit || this.#open.has(key));
    const views = shown.map((listed) => this.#update(listed, words));
    const list = byId("cases");
    // Putting an element back would take the focus from it.
    if (views.length !== list.childElementCount || views.some((view, place) => view !== list.children[place])) list.replaceChildren(...views);
    byId("matching").textContent = `${thousands(matching.length)} of ${this.whole}`;
    byId("more").hidden = shown.length === matching.length;
    byId("more").textContent = `Show more (${thousands(matching.length - shown.length)} left)`;
    this.#highlight();
  }

  #highlight() {
    highlight(byId("cases"), wordsOf(this.#filters.q ?? ""));
  }

  /**
   * @param {Listed} listed
   * @param {string[]} words
   */
  #update(listed, words) {
    const [row, choice] = [this.#row(listed), this.#open.get(listed.key)];
    row.view.querySelector(".excerpt")?.replaceChildren(...excerpt(listed, words));
    row.view.toggleAttribute("open", choice !== undefined);
    if (!choice) return row.view;
    const attempts = data(`case-${listed.index}`);
    const shown = { attempt: choice.attempt || shownAttempt(listed.it, attemptsWith(listed, attempts, words), ""), beside: choice.beside };
    if (row.shows !== JSON.stringify(shown)) {
      row.shows = JSON.stringify(shown);
      const focused = row.view.contains(document.activeElement) && document.activeElement?.getAttribute("data-control");
      const content = caseContent(listed.it, attempts, shown, (chosen) => {
        this.#openLast(listed.key, { ...chosen, requests: "" });
        this.#commit(true);
      });
      row.view.querySelector(":scope > .content")?.remove();
      row.view.append(content);
      if (focused) /** @type {HTMLElement | null} */ (content.querySelector(`[data-control="${focused}"]`))?.focus();
    }
    unfoldRequests(row.view, choice.requests);
    return row.view;
  }

  /** @param {Listed} listed */
  #row(listed) {
    const known = this.#rows.get(listed);
    if (known) return known;
    const { it, key } = listed;
    const where = element("span", "quiet", `${this.namesPackages ? `${it.package} ` : ""}${it.suite} `);
    const summary = element(
      "summary",
      "",
      element("span", `label ${rank(it)}`, it.label),
      element("span", "name", where, element("b", "id", it.id), it.variant && ` (${it.variant})`),
      element("span", "spent quiet", joined([it.rated && "judged with its dataset", it.mode === "replay" && "replayed", it.mode === "replay_loose" && "replayed loosely", it.score, it.spend, duration(it.ms)])),
      it.trials && element("span", "below rated quiet", it.rate && rateBar(it.rate), it.trials),
      it.headline && element("code", "below headline quiet", it.headline),
      element("code", "below excerpt"),
    );
    // `toggle` comes too late to tell the reader's doing from the address's.
    summary.addEventListener("click", (event) => {
      event.preventDefault();
      if (!this.#open.delete(key)) this.#open.set(key, noChoice());
      this.#commit(false);
    });
    const row = { view: element("details", "case", summary), shows: "" };
    const noteRequests = () => {
      const [choice, requests] = [this.#open.get(key), unfoldedRequests(row.view)];
      if (!choice || choice.requests === requests) return;
      this.#openLast(key, { ...choice, requests });
      writeAddress({ filters: this.#filters, open: this.#open }, false);
    };
    row.view.addEventListener("toggle", noteRequests, true);
    this.#rows.set(listed, row);
    return row;
  }
}
