// Finds words in a case's name and in all that was said in it.
import { data, element, joined } from "./dom.js";

const EXCERPT_CHARS = 50;

/** @type {Map<string, string>} */
const promptTexts = new Map();
/** @type {Map<number, {name: string, texts: string[]}>} */
const caseTexts = new Map();

/** @param {string} query */
export const wordsOf = (query) => (query.toLowerCase().match(/"[^"]+"|[^\s"]+/g) ?? []).map((word) => word.replaceAll('"', ""));

/**
 * Tools' definitions are left out: the name of one would find every case that is offered it.
 * @param {Attempt[]} attempts
 */
function saidIn(attempts) {
  const texts = attempts.flatMap(({ description, entries, sent }) => [
    description ?? "",
    ...entries.map(({ title, body = "" }) => `${title} ${body}`),
    ...Object.values(sent?.messages ?? {}).flatMap(({ parts }) => parts.map(({ text }) => text)),
  ]);
  const prompts = new Set(attempts.flatMap(({ sent }) => sent?.requests.flatMap(({ system }) => system ?? []) ?? []));
  return { text: [...new Set(texts)].join("\n"), prompts: [...prompts] };
}

/**
 * In lower case. It is read at the first search, so that opening the page does not wait for it.
 * @param {Listed} listed
 */
function textsOf(listed) {
  const known = caseTexts.get(listed.index);
  if (known) return known;
  const { it } = listed;
  const { text, prompts } = saidIn(data(`case-${listed.index}`));
  for (const id of prompts) if (!promptTexts.has(id)) promptTexts.set(id, data(id).toLowerCase());
  const name = joined([it.package, it.suite, it.variant ? `${it.id} (${it.variant})` : it.id, it.place, it.headline, ...it.tags]).toLowerCase();
  const read = { name, texts: [text.toLowerCase(), ...prompts.map((id) => promptTexts.get(id) ?? "")] };
  caseTexts.set(listed.index, read);
  return read;
}

/**
 * @param {Listed} listed
 * @param {string[]} words
 */
export function hasWords(listed, words) {
  return words.every((word) => {
    const { name, texts } = textsOf(listed);
    return name.includes(word) || texts.some((text) => text.includes(word));
  });
}

/**
 * Those that have most of the words.
 * @param {Listed} listed
 * @param {Attempt[]} attempts
 * @param {string[]} words
 */
export function attemptsWith(listed, attempts, words) {
  if (words.length === 0) return attempts;
  const { name } = textsOf(listed);
  const found = attempts.map((attempt) => {
    const { text, prompts } = saidIn([attempt]);
    const texts = [text.toLowerCase(), ...prompts.map((id) => promptTexts.get(id) ?? "")];
    return words.filter((word) => name.includes(word) || texts.some((it) => it.includes(word))).length;
  });
  const most = Math.max(...found);
  return attempts.filter((_, place) => found[place] === most);
}

/** @param {string} word */
const patternOf = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/**
 * Where the first word was found that the case's own line does not show.
 * @param {Listed} listed
 * @param {string[]} words
 * @returns {(Node | string)[]}
 */
export function excerpt(listed, words) {
  const word = words.find((it) => !textsOf(listed).name.includes(it));
  if (!word) return [];
  const said = saidIn(data(`case-${listed.index}`));
  const text = [said.text, ...said.prompts.map(data)].join("\n");
  const found = new RegExp(patternOf(word), "iu").exec(text);
  if (!found) return [];
  const [start, end] = [found.index, found.index + found[0].length];
  const before = text.slice(Math.max(0, start - EXCERPT_CHARS), start).split("\n").at(-1);
  return [`… ${before}`, element("mark", "", found[0]), `${text.slice(end, end + EXCERPT_CHARS).split("\n")[0]} …`];
}

/**
 * Tints the words in the open cases, without changing their elements.
 * @param {Element} list
 * @param {string[]} words
 */
export function highlight(list, words) {
  if (!CSS.highlights) return;
  const ranges = new Highlight();
  const pattern = new RegExp(words.map(patternOf).join("|"), "giu");
  for (const content of words.length > 0 ? list.querySelectorAll(".case[open] > .content") : []) {
    const walker = document.createTreeWalker(content, NodeFilter.SHOW_TEXT);
    for (let node = walker.nextNode(); node; node = walker.nextNode()) {
      for (const { index, 0: found } of node.textContent?.matchAll(pattern) ?? []) {
        ranges.add(new StaticRange({ startContainer: node, startOffset: index, endContainer: node, endOffset: index + found.length }));
      }
    }
  }
  CSS.highlights.set("found", ranges);
}
