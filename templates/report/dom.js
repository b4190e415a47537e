// Everything is built with text nodes, so no text from a tool or a model is ever read as markup.

/** @param {string} id */
export const byId = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));
/** @param {string} id */
export const data = (id) => JSON.parse(byId(id).textContent ?? "");
/** @param {number} ms */
export const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(2)} s`);
/** @param {(string | null | undefined | false)[]} parts */
export const joined = (parts) => parts.filter(Boolean).join(" · ");
/** @param {number} number */
export const thousands = (number) => String(number).replace(/\B(?=(\d{3})+$)/g, ",");
/**
 * @param {number} number
 * @param {string} noun
 */
export const count = (number, noun) => `${thousands(number)} ${noun}${number === 1 ? "" : "s"}`;

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(Child | Child[])} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children.flat()) if (child) made.append(child);
  return made;
}

/**
 * @param {Child | Child[]} label
 * @param {() => void} act
 */
export function button(label, act, className = "") {
  const made = element("button", className, label);
  made.addEventListener("click", act);
  return made;
}

/**
 * On a narrow screen each row becomes a card, in which the cells repeat their column's name.
 * @param {string} name
 * @param {string[]} columns
 * @param {(Child | Child[])[][]} rows
 */
export function table(name, columns, rows) {
  /** @type {(scope: string, content: Child | Child[]) => HTMLElement} */
  const heading = (scope, content) => Object.assign(element("th", "", content), { scope });
  /** @param {(Child | Child[])[]} cells */
  const row = (cells) =>
    cells.map((content, index) => {
      const made = index === 0 ? heading("row", content) : element("td", "", element("div", "", content));
      made.dataset.column = columns[index];
      return made;
    });
  const head = element("thead", "", element("tr", "", columns.map((column) => heading("col", column))));
  const made = element("table", "", head, element("tbody", "", rows.map((cells) => element("tr", "", row(cells)))));
  made.ariaLabel = name;
  return made;
}

/**
 * Its content is made when it is first opened.
 * @param {string} className
 * @param {Child | Child[]} summary
 * @param {() => Child[]} content
 */
export function disclosure(className, summary, content, isOpen = false) {
  const made = element("details", className, element("summary", "", summary));
  const fill = () => made.append(element("div", "content", content()));
  if (isOpen) fill();
  else made.addEventListener("toggle", fill, { once: true });
  made.toggleAttribute("open", isOpen);
  return made;
}

/**
 * A long text scrolls, and so must take the keyboard's focus.
 * @param {string} text
 */
export function textBlock(text) {
  const isLong = text.length > 800 || text.split("\n").length > 16;
  const made = element("pre", isLong ? "long" : "", text);
  if (isLong) made.tabIndex = 0;
  return made;
}

/**
 * @param {string} label
 * @param {string} command
 */
export function commandView(label, command) {
  const text = element("code", "", command);
  const outcome = element("output", "quiet");
  const copy = async () => {
    try {
      await navigator.clipboard.writeText(command);
      outcome.textContent = "Copied";
    } catch {
      // A page that is served over plain HTTP has no clipboard.
      getSelection()?.selectAllChildren(text);
      outcome.textContent = "Selected: press Ctrl+C";
    }
  };
  return element("div", "command", element("span", "quiet", label), text, outcome, button("Copy", copy));
}

const THEME_KEY = "agent-test-theme";

/** The choice is kept for all pages, where the browser allows that. */
export function offerThemes() {
  const { style } = document.documentElement;
  /** @param {(storage: Storage) => void} use */
  const withStorage = (use) => {
    try {
      use(localStorage);
    } catch {
      // A sandboxed frame, as CI services use, has no storage.
    }
  };
  withStorage((storage) => (style.colorScheme = storage.getItem(THEME_KEY) ?? ""));
  byId("theme").addEventListener("click", () => {
    const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    style.colorScheme = isDark ? "light" : "dark";
    withStorage((storage) => storage.setItem(THEME_KEY, style.colorScheme));
  });
}
