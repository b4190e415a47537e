// The data that src/report/html puts into a page. What is optional may be missing from older evidence.

type Child = Node | string | null | undefined | false;

interface Entry { at: number; kind: string; title: string; body?: string; tone: string; took?: number }
interface Place { file: string; line: number; pieces: [string, string, string] }
interface Reason {
  title: string; message?: string | null; place?: Place | null; relation?: string;
  expected?: string; actual?: string | null; diff?: string | null; cutAt?: number;
}
interface Unchecked { id: string; negated: boolean; expected: string; place: Place }

interface Message { speaker: string; parts: { label: string; text: string }[] }
interface OfferedTool { name: string; description: string; schema: string }
/** `system`, `systemDiff`, `tools`, `parameters` and `body` are the ids of data blocks. One that was not read has only `body`. */
interface ModelRequest {
  number: number; role: string; path: string; api: string | null; at: number; beforeEntry: number;
  messages?: [number, number][]; continues?: boolean;
  system?: string; systemDiff?: string; tools?: string; parameters?: string; body?: string;
}
interface Sent { requests: ModelRequest[]; messages: Record<number, Message> }

interface Attempt {
  folder: string; status: string; code: string; ms: number; attempt: number; trial: number | null;
  description: string | null; workdir: string | null; directory?: string | null; entries: Entry[];
  visibility?: Record<string, { because?: string }>; reasons?: Reason[]; unchecked?: Unchecked[]; sent?: Sent;
  row?: [string, string][];
}

interface Rate { passed: number; decided: number; interval: [number, number] | null; needed?: number }
interface Case {
  package: string; suite: string; id: string; variant: string | null; status: string; label: string; mode: string;
  tags: string[]; place: string; ms: number; headline: string | null; trials: string | null; spend: string | null;
  rate?: Rate; rerun?: string; score?: string;
  /** Its groups, the assertions that it has not passed, and its name in the breakdowns if it is no row. */
  groups?: string[]; broken?: string[]; whole?: string;
  /** The name of the dataset that it is a row of, and whether that has a verdict in its place. */
  dataset?: string; rated?: boolean;
}
/** A case with its place in the run, and the name that the address knows it by. */
interface Listed { it: Case; index: number; key: string }

interface ToolCoverage { name: string; package: string; risk: string; covered: boolean; calls: number; suites: string[]; gaps: string[] }
interface Finding {
  id: string; caseId: string; package: string; case: string; standing: string; rule: string | null; expected: string | null;
  fault: string; at: string; message: string; reason: string | null; command: string; occurrences: number; cases: string[]; faults: string[];
}
interface Swept { by?: string; cases: number; attempts: number; findings: Finding[]; notTried: { case: string; faults: string[]; reason: string }[] }
interface Dataset {
  name: string; file: string; rows: number; selected: number; rate: Rate;
  verdict: { status: string; label: string; reason: string | null; score: string | null } | null;
}
interface Variants { columns: string[]; rows: { name: string; rate: Rate; cells: string[] }[]; differences: string[] }
interface Breakdown {
  name: string; assertions: { id: string; critical: boolean; unchecked: number; rate: Rate }[];
  groups: { name: string; rate: Rate; score: string }[];
}
interface Run {
  id: string; totals: string; interrupted: boolean; ms: number; cases: Case[];
  variants?: Variants; breakdowns?: Breakdown[]; swept?: Swept; datasets?: Dataset[]; passHatK?: string;
  coverage: { total: number; covered: number; details: ToolCoverage[]; unregistered?: string[] };
}

/** Which attempt an open case shows, and which is beside it. Empty for the one that it opens on, and for none. */
/** `requests` has the numbers of those that are unfolded, such as `1_3`. */
interface Choice { attempt: string; beside: string; requests: string }
/** `open` is null until the reader has done something. */
interface Address { filters: Record<string, string>; open: Map<string, Choice> | null }

interface ComparedSide { status: string; rate: Rate }
interface ComparedCase { name: string; change: string; label: string; details: string; before: ComparedSide | null; after: ComparedSide | null }
interface Comparison { before: string; after: string; regressed: boolean; undecided: number; verdict: string; conclusion: string; cases: ComparedCase[]; datasets: ComparedDataset[] }
interface ComparedDataset { name: string; sides: { status: string | null; rate: Rate }[] }

interface TrendPoint { cells: string[]; passRate: number | null; interval: [number, number] | null; score: number | null; cost: number | null; ms: number }
interface Trend { columns: string[]; runs: TrendPoint[]; flakyColumns: string[]; flaky: string[][] }
interface Chart { title: string; valueOf: (run: TrendPoint) => number | null; show: (value: number) => string; top?: number; hasIntervals?: boolean }
