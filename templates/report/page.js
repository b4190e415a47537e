// Puts a run's page together.
import { CaseList } from "./cases.js";
import { datasetsView } from "./datasets.js";
import { byId, data, element, offerThemes } from "./dom.js";
import { breakdownsView, partsOf, variantsView } from "./figures.js";
import { coverageView, offerChoices, showCounts } from "./overview.js";
import { isCaseOf, sweepView } from "./sweep.js";

/** @param {KeyboardEvent} event */
function moveByKey(event) {
  if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") {
    event.preventDefault();
    byId("q").focus();
  } else if (event.key === "j" || event.key === "k") {
    const current = document.activeElement?.closest(".case");
    const next = event.key === "j" ? current?.nextElementSibling : current?.previousElementSibling;
    (next ?? current ?? byId("cases").firstElementChild)?.querySelector("summary")?.focus();
  }
}

/** @type {Run} */
const run = data("run");
const caseList = new CaseList(run);
/** @param {Finding} finding */
const listedFor = (finding) => caseList.all.filter(({ it }) => isCaseOf(finding, it));
// A finding's case is in no suite, so it is the sweep that runs it again.
for (const finding of run.swept?.findings ?? []) listedFor(finding).forEach(({ it }) => (it.rerun = finding.command));

showCounts(run);
offerChoices("suite", run.cases.map((it) => it.suite));
offerChoices("tag", run.cases.flatMap((it) => it.tags));
offerChoices("dataset", run.datasets?.map((it) => it.name) ?? []);
offerChoices("variant", run.cases.flatMap((it) => it.variant ?? []));
offerChoices("part", run.cases.flatMap(partsOf));
byId("overview").append(
  element(
    "div",
    "",
    run.swept && sweepView(run.swept, (finding) => listedFor(finding).forEach((listed) => caseList.reveal(listed))),
    datasetsView(run.datasets ?? [], ({ name }) => caseList.list({ dataset: name })),
    variantsView(run, (filters) => caseList.list(filters)),
    breakdownsView(run, (filters) => caseList.list(filters)),
    coverageView(run),
  ),
);
caseList.start();
document.addEventListener("keydown", moveByKey);
offerThemes();
