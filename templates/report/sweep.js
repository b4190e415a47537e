// What a sweep, a probe or an audit found, and what it did not try.
import { button, count, disclosure, element, table, textBlock } from "./dom.js";

/** @type {Record<string, string>} */
const STANDING_TONES = { new: "bad", undecided: "warn", known: "quiet", waived: "quiet" };

/** @type {Record<string, { title: string, base: string, done: string }>} */
const WORDING = {
  sweep: { title: "Sweep findings", base: "case", done: "swept" },
  probe: { title: "Probe findings", base: "tool", done: "probed" },
  audit: { title: "Audit findings", base: "case", done: "audited" },
};

/**
 * @param {Finding} finding
 * @param {Case} it
 */
export const isCaseOf = (finding, it) => it.package === finding.package && it.id === finding.caseId;

/**
 * @param {Swept} swept
 * @param {(finding: Finding) => void} reveal
 */
export function sweepView({ by, cases, attempts, findings, notTried }, reveal) {
  const { title, base, done } = WORDING[by ?? "sweep"] ?? WORDING.sweep;
  const standings = Object.keys(STANDING_TONES).map((standing) => ({ standing, those: findings.filter((it) => it.standing === standing) }));
  const parts = standings.filter(({ those }) => those.length > 0).map(({ standing, those }) => `${those.length} ${standing}`);
  const rows = standings
    .flatMap(({ those }) => those)
    .map((it) => [
      button(it.id, () => reveal(it), "link"),
      [element("b", STANDING_TONES[it.standing], it.standing), it.reason && `\n${it.reason}`],
      [it.expected && element("span", "quiet", `Expected: ${it.expected}`), textBlock(it.message)],
      it.fault === "none" ? it.fault : `${it.fault}, at ${it.at}`,
      `${count(it.occurrences, "time")} in ${it.cases.join(", ")}, with ${it.faults.join(", ")}`,
    ]);
  const gaps = () => [table("Not tried", ["Case", "Faults", "Why"], notTried.map((gap) => [gap.case, gap.faults.join(", ") || "all", gap.reason]))];
  return element(
    "section",
    "sweep",
    element("h2", "", title),
    element("p", "", `${count(cases, base)} ${done} with ${count(attempts, "attempt")}: ${count(findings.length, "finding")}${parts.length > 0 ? ` (${parts.join(", ")})` : ""}`),
    rows.length > 0 && table(title, ["Finding", "Standing", "What happened", "Fault", "Seen"], rows),
    notTried.length > 0 && disclosure("", element("b", "warn", `Not everything was tried: ${count(notTried.length, "gap")}`), gaps),
  );
}
