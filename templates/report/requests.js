// A model request as it was sent, with what is new since the last one marked.
import { diffView } from "./diff.js";
import { count, data, disclosure, element, joined, table, textBlock } from "./dom.js";

/** @param {string} word */
const badge = (word) => element("span", `badge ${word}`, word);

/** @param {ModelRequest | undefined} request */
const messageNumbers = (request) => (request?.messages ?? []).flatMap(([first, last]) => Array.from({ length: last - first + 1 }, (_, index) => first + index));

/**
 * @param {Message} message
 * @param {string | false} mark
 */
function messageView({ speaker, parts }, mark) {
  const shown = parts.flatMap(({ label, text }) => [label && element("span", "quiet", label), textBlock(text)]);
  return element("li", `message ${mark || ""}`, element("div", "", element("b", "", speaker), " ", mark && badge(mark)), element("div", "", shown));
}

/**
 * @param {Sent} sent
 * @param {number[]} numbers
 * @param {(number: number) => string | false} markOf
 */
const messageList = (sent, numbers, markOf) => element("ol", "messages", numbers.map((number) => messageView(sent.messages[number], markOf(number))));

/**
 * @param {ModelRequest} request
 * @param {ModelRequest | undefined} last
 */
function messageChanges(request, last) {
  const [numbers, earlier] = [request, last].map(messageNumbers);
  const [now, before] = [new Set(numbers), new Set(earlier)];
  // A conversation that the endpoint keeps is not sent again, and nothing of it is lost.
  const dropped = request.continues ? [] : earlier.filter((number) => !now.has(number));
  return { numbers, fresh: new Set(last ? numbers.filter((number) => !before.has(number)) : []), dropped };
}

/**
 * @param {Sent} sent
 * @param {ModelRequest} request
 * @param {ModelRequest | undefined} last
 */
function messagesView(sent, request, last) {
  const { numbers, fresh, dropped } = messageChanges(request, last);
  const firstNew = numbers.findIndex((number) => fresh.has(number));
  const repeated = numbers.slice(0, last && firstNew < 0 ? numbers.length : Math.max(0, firstNew));
  return [
    request.continues && element("p", "quiet", "It continues a conversation that the endpoint has kept."),
    dropped.length > 0 && disclosure("", [`${count(dropped.length, "message")} of the last request `, badge("dropped")], () => [messageList(sent, dropped, () => "dropped")]),
    repeated.length > 0 && disclosure("repeated", `${count(repeated.length, "message")} as in the last request`, () => [messageList(sent, repeated, () => false)]),
    messageList(sent, numbers.slice(repeated.length), (number) => fresh.has(number) && "new"),
  ];
}

/**
 * The items of both lists, each marked by how it has changed.
 * @template T
 * @param {string} id
 * @param {string | undefined} lastId
 * @param {(item: T) => string} nameOf
 * @returns {{item: T, mark: Child}[]}
 */
function markedItems(id, lastId, nameOf) {
  /** @type {T[][]} */
  const [now, before] = [data(id), data(lastId ?? id)];
  /** @param {T} item */
  const markOf = (item) => {
    const namesakes = before.filter((it) => nameOf(it) === nameOf(item));
    return namesakes.length === 0 ? badge("new") : namesakes.every((it) => JSON.stringify(it) !== JSON.stringify(item)) && badge("changed");
  };
  const dropped = before.filter((item) => now.every((it) => nameOf(it) !== nameOf(item)));
  return [...now.map((item) => ({ item, mark: markOf(item) })), ...dropped.map((item) => ({ item, mark: badge("dropped") }))];
}

/**
 * @param {Sent} sent
 * @param {ModelRequest} request
 * @param {ModelRequest | undefined} last
 * @returns {Child[]}
 */
function requestContent(sent, request, last) {
  const { system, systemDiff, tools, parameters, body } = request;
  if (!system || !tools || !parameters) return [body && textBlock(data(body))];
  /** @type {(key: "system" | "tools" | "parameters", title: string, content: () => Child[]) => HTMLElement} */
  const section = (key, title, content) => {
    const hasChanged = last !== undefined && last[key] !== request[key];
    const note = hasChanged ? badge("changed") : last && element("span", "quiet", "as in the last request");
    return disclosure(key, [element("b", "", title), " ", note], content, hasChanged || !last);
  };
  const toolViews = () =>
    markedItems(tools, last?.tools, (/** @type {OfferedTool} */ tool) => tool.name).map(({ item, mark }) =>
      disclosure("tool", [element("code", "", item.name || "unnamed"), " ", mark, " ", element("span", "quiet", item.description.split("\n")[0].slice(0, 120))], () => [
        textBlock(item.description),
        textBlock(item.schema),
      ]),
    );
  const parameterRows = () =>
    markedItems(parameters, last?.parameters, (/** @type {[string, string]} */ [name]) => name).map(({ item: [name, value], mark }) => [[name, " ", mark], textBlock(value || '""')]);
  return [
    section("system", "System prompt", () => [
      systemDiff && diffView(data(systemDiff), ["Last request", "This request"]),
      data(system) ? textBlock(data(system)) : element("i", "quiet", "none"),
    ]),
    section("tools", `Tools (${data(tools).length})`, toolViews),
    section("parameters", "Parameters", () => [table("Parameters", ["Parameter", "Value"], parameterRows())]),
    ...messagesView(sent, request, last),
  ];
}

/**
 * @param {Sent} sent
 * @param {ModelRequest} request
 */
export function requestView(sent, request) {
  const last = sent.requests.findLast((it) => it.number < request.number && it.role === request.role && it.messages);
  const { numbers, fresh, dropped } = messageChanges(request, last);
  const changed = /** @type {const} */ (["system", "tools", "parameters"]).filter((key) => last && last[key] !== request[key]);
  const facts = request.messages
    ? [request.api, count(numbers.length, "message") + (fresh.size ? `, ${fresh.size} new` : "") + (dropped.length ? `, ${dropped.length} dropped` : ""), changed.length > 0 && `${changed.join(", ")} changed`]
    : [request.path];
  const title = `Request ${request.number}${request.role === "agent" ? "" : ` of the ${request.role}`} `;
  const view = disclosure("request", [title, element("span", "quiet", joined(facts))], () => requestContent(sent, request, last));
  view.dataset.number = String(request.number);
  return view;
}

/** @param {HTMLElement} caseView */
const requestsIn = (caseView) => [.../** @type {NodeListOf<HTMLDetailsElement>} */ (caseView.querySelectorAll("details.request"))];

/** @param {HTMLElement} caseView */
export const unfoldedRequests = (caseView) => requestsIn(caseView).flatMap((it) => (it.open ? it.dataset.number : [])).join("_");

/**
 * @param {HTMLElement} caseView
 * @param {string} numbers As `unfoldedRequests` gives them.
 */
export function unfoldRequests(caseView, numbers) {
  const wanted = new Set(numbers.split("_"));
  const changing = requestsIn(caseView).filter((it) => it.open !== wanted.has(it.dataset.number ?? ""));
  for (const it of changing) it.open = !it.open;
  // The browser's own event comes after the page has scrolled, and the content would push the place away.
  for (const it of changing) it.dispatchEvent(new Event("toggle"));
}
