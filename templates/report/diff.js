// Shows a unified diff in two columns, with the words that differ marked.
import { element } from "./dom.js";

/** Past this many pairs of words, a line is only shown as changed. */
const MOST_WORD_PAIRS = 4_000_000;

/**
 * Both texts, each with the words marked that the other lacks.
 * @param {string} before
 * @param {string} after
 * @returns {[Child[], Child[]]}
 */
export function markWords(before, after) {
  const [left, right] = [before, after].map((text) => text.match(/[\p{L}\p{N}_]+|[^]/gu) ?? []);
  if (left.length * right.length > MOST_WORD_PAIRS) return [[before], [after]];
  // The length of the longest common subsequence from each pair of places on.
  const common = Array.from({ length: left.length + 1 }, () => new Uint16Array(right.length + 1));
  for (let i = left.length - 1; i >= 0; i--) {
    for (let j = right.length - 1; j >= 0; j--) common[i][j] = left[i] === right[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
  }
  /** @type {[Child[], Child[]]} */
  const sides = [[], []];
  /** @type {(side: Child[], tag: string | null, word: string) => void} */
  const add = (side, tag, word) => {
    const last = side.at(-1);
    if (tag && last instanceof Element) last.textContent += word;
    else if (!tag && typeof last === "string") side[side.length - 1] = last + word;
    else side.push(tag ? element(tag, "", word) : word);
  };
  for (let i = 0, j = 0; i < left.length || j < right.length; ) {
    if (left[i] === right[j]) {
      add(sides[0], null, left[i++]);
      add(sides[1], null, right[j++]);
    } else if (j === right.length || (i < left.length && common[i + 1][j] >= common[i][j + 1])) add(sides[0], "del", left[i++]);
    else add(sides[1], "ins", right[j++]);
  }
  return sides;
}

/**
 * @param {string[]} removed
 * @param {string[]} added
 */
function changedLines(removed, added) {
  const pairs = Array.from({ length: Math.max(removed.length, added.length) }, (_, index) =>
    index in removed && index in added ? markWords(removed[index], added[index]) : [[removed[index]], [added[index]]],
  );
  // All removed lines come first, as one column shows them. Two columns place them by row.
  /** @type {(lines: string[], side: number, className: string) => HTMLElement[]} */
  const column = (lines, side, className) =>
    lines.map((_, index) => {
      const line = element("div", className, pairs[index][side]);
      line.style.setProperty("--row", String(index + 1));
      return line;
    });
  return element("div", "lines", column(removed, 0, "removed"), column(added, 1, "added"));
}

/**
 * @param {string} unified
 * @param {[string, string]} names Of the two sides.
 */
export function diffView(unified, names) {
  const view = element("div", "diff", element("div", "lines sides", element("b", "removed", names[0]), element("b", "added", names[1])));
  /** @type {{removed: string[], added: string[]}} */
  let change = { removed: [], added: [] };
  const endChange = () => {
    if (change.removed.length + change.added.length > 0) view.append(changedLines(change.removed, change.added));
    change = { removed: [], added: [] };
  };
  const lines = unified.replace(/\n$/, "").split("\n");
  const firstHunk = Math.max(0, lines.findIndex((line) => line.startsWith("@@ ")));
  lines.slice(firstHunk).forEach((line, index, all) => {
    const text = line.slice(1) + (all[index + 1]?.startsWith("\\") ? " ∅ no line end" : "");
    if (line[0] === "-") change.removed.push(text);
    else if (line[0] === "+") change.added.push(text);
    else if (line[0] !== "\\") {
      endChange();
      const hunkStart = Number(/^@@ -(\d+)/.exec(line)?.[1]);
      if (hunkStart > 1) view.append(element("div", "skip quiet", `from line ${hunkStart}`));
      else if (Number.isNaN(hunkStart)) view.append(element("div", "lines", element("div", "kept", text), element("div", "kept copy", text)));
    }
  });
  endChange();
  if (lines.length > 30) {
    view.classList.add("long");
    view.tabIndex = 0;
  }
  return view;
}
