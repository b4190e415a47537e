// What the reader has chosen, kept in the URL's fragment: #q=word&open=scenario/id&attempt=2.1&beside=1.1&requests=2
// The case that was opened last comes last.

export const FILTERS = ["q", "status", "suite", "tag", "dataset", "variant", "part"];

/** @returns {Choice} */
export const noChoice = () => ({ attempt: "", beside: "", requests: "" });

/** @returns {Address} */
export function readAddress() {
  const pairs = new URLSearchParams(location.hash.slice(1));
  /** @type {Map<string, Choice>} */
  const open = new Map();
  let choice = noChoice();
  for (const [name, value] of pairs) {
    if (name === "open" && value) open.set(value, (choice = noChoice()));
    else if (name === "attempt" || name === "beside" || name === "requests") choice[name] = value;
  }
  return { filters: Object.fromEntries(FILTERS.map((name) => [name, pairs.get(name) ?? ""])), open: pairs.has("open") ? open : null };
}

/**
 * @param {Address} address
 * @param {boolean} isStep Whether Back is to undo it.
 */
export function writeAddress({ filters, open }, isStep) {
  const opened = [...(open ?? [])].flatMap(([key, choice]) => [["open", key], ...Object.entries(choice)]);
  const pairs = new URLSearchParams([...Object.entries(filters), ...opened].filter(([, value]) => value));
  if (open?.size === 0) pairs.append("open", "");
  const fragment = `#${pairs.toString().replaceAll("%2F", "/")}`;
  if (fragment !== location.hash) history[isStep ? "pushState" : "replaceState"](null, "", fragment);
}
