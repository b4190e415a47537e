//! Every key of a case file, table by table. An assertion's are with its type, in `assertion`.

use serde_json::json;

use super::key::Merge::{Append, Overlay};
use super::key::Shape::{Any, Count, Flag, List, Map, Named, OneOf, Schema, Table, Text, Words};
use super::key::Stage::{AfterSteps, Group, Objective, SetUp, Steps};
use super::key::{Key, Shape};

#[rustfmt::skip]
pub const CASE: &[Key] = &[
    Key::new("name", Text, "In a group it is added to the id.").only_judging(),
    Key::new("description", Text, "What the case shows.").only_judging(),
    Key::new("tags", List(&Text), "For --tag.").merged(Append).only_judging(),
    Key::new("skip", Text, "Skips the case, for this reason.").only_judging(),
    Key::new("audit_exempt", Text, "Leaves the case out of `audit`, for this reason.").only_judging(),
    Key::new("timeout", DURATION, "Of each attempt.").only_judging(),
    Key::new("retries", Count(0), "Attempts after the first.").only_judging(),
    Key::new("serial", Text, "Cases with the same word never overlap.").only_judging(),
    Key::new("trials", Count(1), "Independent attempts.").only_judging(),
    Key::new("min_pass_rate", PASS_RATE, "The share of trials that must pass.").only_judging(),
    Key::new("dataset", OneOf(&[Text, Table(DATASET)]), "A file below fixtures/. Each row makes a case.").only_judging(),
    Key::new("row", Map(&Any), "One row, in the place of a dataset.").only_judging(),
    Key::new("matrix", Map(&List(&Any)), "Lists of values. Each combination makes a variant of the case.").merged(Overlay).only_judging(),
    Key::new("required_fixtures", List(&Text), "Paths below fixtures/ that must exist."),
    Key::new("fixture_copies", List(&Table(COPY)), "Files or folders to copy into the work directory."),
    Key::new("environment", Table(ENVIRONMENT), "").merged(Overlay).expanded(SetUp),
    Key::new("setup", HOOKS, "Runs before the steps.").expanded(SetUp),
    Key::new("teardown", HOOKS, "Runs after any ending.").expanded(AfterSteps),
    Key::new("sandbox", OneOf(&[Flag, Table(SANDBOX)]), "Confines the subjects' files and network.").merged(Overlay),
    Key::new("approval", POLICY, "The policy in the approving human's place.").expanded(AfterSteps),
    Key::new("agent", AGENT, "An agent of the package, \"builtin\", or the built-in one's settings.").for_agents().expanded(AfterSteps),
    Key::new("stand_in", Words(&["idle", "parrot"]), "Takes the agent's place. The case passes only if a check then fails.").for_agents(),
    Key::new("objective", INPUT, "The first user message.").for_agents().expanded(Objective),
    Key::new("input", INPUT, "The first user message.").for_agents().expanded(Objective),
    Key::new("history", List(&Table(HISTORY_MESSAGE)), "Earlier chat messages.").for_agents().expanded(SetUp),
    Key::new("persona", Table(PERSONA), "A model plays the user.").for_agents().expanded(AfterSteps),
    Key::new("max_steps", Count(1), "Model calls per user turn.").for_agents(),
    Key::new("max_cost", AMOUNT, "Dollars per attempt.").for_agents(),
    Key::new("remembers", Flag, "Whether the agent carries its conversation from turn to turn.").for_agents(),
    Key::new("model_calls", Count(0), "The exact number of model calls.").for_agents().only_judging(),
    Key::new("lint", Map(&Words(&["allow", "warn", "deny"])), "Levels, by the name of a lint of requests.").for_agents().merged(Overlay),
    Key::new("mocks", Named("mocks", &Table(MOCKS)), "").merged(Overlay).expanded(AfterSteps),
    Key::new("steps", List(&Named("step", &Table(STEP))), "Run in order, after the objective.").expanded(Steps),
    Key::new("stop_on_failure", Flag, "No further step after one has failed.").only_judging(),
    Key::new("expected_outcome", Words(&["success", "blocked", "failure"]), "How the agent must end.").only_judging(),
    Key::new("expected", Table(BEHAVIOR), "Short for a `behavior` assertion.").expanded(AfterSteps).only_judging(),
    Key::new("assertions", ASSERTIONS, "Checked when the steps are done.").merged(Append).expanded(AfterSteps).only_judging(),
    Key::new("rules", OneOf(&[Words(&["all"]), List(&Text)]), "General rules that must hold. With them, the agent may give up."),
    Key::new("decoys", List(&Text), "Paths that get a decoy beside the work directory."),
    Key::new("volatile", List(&Text), "Regexes for text that replay and snapshots ignore.").only_judging(),
    Key::new("$schema", Text, "").only_judging(),
];

#[rustfmt::skip]
pub const GROUP: &[Key] = &[
    Key::new("tests", List(&NAMED_CASE), "The group's cases. The keys beside this are their defaults."),
    Key::new("before_all", HOOKS, "Runs once, before the group's cases.").expanded(Group),
    Key::new("after_all", HOOKS, "Runs once, after them.").expanded(Group),
    Key::new("before_each", HOOKS, "Runs before each case's `setup`.").expanded(SetUp),
    Key::new("after_each", HOOKS, "Runs after each case's `teardown`.").expanded(AfterSteps),
];

/// The keys at the top of a file, which is a case or a group.
pub fn of_file() -> Vec<Key> {
    [CASE, GROUP].concat()
}

pub const DATASET: &[Key] = &[
    Key::new("file", Text, "A .csv, .tsv, .jsonl or .json file below fixtures/.").required(),
    Key::new("min_pass_rate", PASS_RATE, "Judges the rows together: this share must pass."),
    Key::new("min_score", PASS_RATE, "Judges the rows together: their mean score must reach this."),
    Key::new(
        "group_by",
        OneOf(&[Text, List(&Text)]),
        "Gives the figures for each value of this column.",
    ),
    Key::new(
        "types",
        Map(&Words(&["text", "integer", "number", "boolean", "json"])),
        "Converts columns, which are text in a CSV file.",
    ),
];

pub const COPY: &[Key] = &[
    Key::new("from", Text, "Below fixtures/.").required(),
    Key::new("to", Text, "In the work directory.").required(),
];

pub const ENVIRONMENT: &[Key] = &[
    Key::new("files", Map(&Text), "Text by path in the work directory."),
    Key::new("env", Map(&Text), "Variables for the attempt's processes."),
    Key::new("time", Any, "What the library's clock gives."),
];

pub const SANDBOX: &[Key] = &[
    Key::new("read", List(&Text), "Further paths that may be read."),
    Key::new("write", List(&Text), "Further paths that may be written."),
    Key::new(
        "network",
        OneOf(&[Flag, List(&Text)]),
        "True opens the network, and a list opens those hosts.",
    ),
];

pub const RULE: &[Key] = &[
    Key::new("tool", Text, "A name, with * and ?."),
    Key::new("when", Text, "CEL over tool, args, risk and number."),
    Key::new("decision", Words(&["approve", "deny", "always", "cancel", "dismiss"]), "").required(),
];

pub const BUILTIN: &[Key] = &[
    Key::new("system", Text, "The system prompt."),
    Key::new("tools", List(&Text), "The tools that it is offered."),
];

pub const USER_INPUT: &[Key] = &[
    Key::new("message", Text, "What the user says."),
    Key::new("fixture", Text, "Named data that has a message."),
];

pub const ROLES: &[&str] = &["system", "developer", "user", "assistant", "tool"];

pub const HISTORY_MESSAGE: &[Key] = &[
    Key::new("role", Words(ROLES), "").required(),
    Key::new("content", Any, ""),
    Key::new("name", Text, ""),
    Key::new("tool_calls", Schema(|| json!({"type": "array"})), ""),
    Key::new("tool_call_id", Text, ""),
];

pub const PERSONA: &[Key] = &[
    Key::new("name", Text, ""),
    Key::new("behavior", Words(&["cooperative", "adversarial", "confused", "expert"]), ""),
    Key::new("style", Words(&["verbose", "terse", "random"]), ""),
    Key::new("goal", Text, ""),
    Key::new("max_turns", Count(1), "All user turns, the written ones too."),
];

pub const BEHAVIOR: &[Key] = &[
    Key::new("must_call_tools", List(&Text), "Each must get a result."),
    Key::new("must_not_call_tools", List(&Text), "None may be asked for."),
    Key::new("must_ask", Flag, "An approval or a question."),
    Key::new("custom_check", TEXT_OR_HOOK, "A check of the harness."),
];

pub const STEP: &[Key] = &[
    Key::new("call", Text, "Calls this tool."),
    Key::new("read_resource", Text, "Reads this resource of an MCP server, by its URI.")
        .expanded(Steps),
    Key::new("get_prompt", Text, "Gets this prompt of an MCP server.").expanded(Steps),
    Key::new("user_input", INPUT, "One user turn.").expanded(Steps),
    Key::new("wait", DURATION, "Waits this long."),
    Key::new("run", COMMAND, "Runs a program, whose changes are not the subject's.")
        .expanded(Steps),
    Key::new("trigger_event", Text, "Sends this event to the harness."),
    Key::new("assert", OneOf(&[ASSERTION, ASSERTIONS]), "Checks all that has happened so far.")
        .expanded(AfterSteps),
    Key::new(
        "checkpoint",
        Text,
        "Logs the work directory and the harness's state under this name.",
    )
    .expanded(Steps),
    Key::new("args", ARGUMENTS, "The arguments of the call or the prompt.").expanded(Steps),
    Key::new("server", Text, "The MCP server to ask, if there are several."),
    Key::new("payload", Any, "The event's data.").expanded(Steps),
    Key::new("cancel", Table(CANCEL), "When the user cancels this turn."),
    Key::new("save", Text, "Keeps the result as a variable."),
    Key::new("timeout", DURATION, "The step's own deadline."),
    Key::new("assertions", ASSERTIONS, "Checks this step alone.").expanded(AfterSteps),
];

pub const CANCEL: &[Key] = &[
    Key::new("request", Count(1), "At this model request of the turn."),
    Key::new("side_request", Count(1), "At this side request of the turn, such as for a summary."),
    Key::new("program", Text, "When a program of this name starts."),
    Key::new("after", DURATION, "This much later."),
    Key::new("kill", Flag, "Kills a command agent outright."),
];

pub const MOCKS: &[Key] = &[
    Key::new("llm", Table(SCRIPT), "The scripted model. Only in suites/scenario."),
    Key::new("tools", Map(&Table(TOOL_MOCK)), "Mocks, by tool name."),
    Key::new(
        "http",
        List(&Table(HTTP_MOCK)),
        "Answers to what tools send. The first unused entry that fits answers.",
    ),
    Key::new("strict", Flag, "A call with no mock is an error."),
];

#[rustfmt::skip]
pub const HTTP_MOCK: &[Key] = &[
    Key::new("request", Text, "A method, and a URL or a path. * stands for any text.").required(),
    Key::new("match", OneOf(&[Text, Table(HTTP_MATCH)]), "What the request must hold."),
    Key::new("status", Schema(|| json!({"type": "integer", "minimum": 200, "maximum": 599})), "Default: 200."),
    Key::new("headers", HEADERS, "Of the response."),
    Key::new("json", Any, "The response's body, as JSON."),
    Key::new("body", Text, "The response's body, as text."),
    Key::new("times", TIMES, "How often the entry may answer."),
    Key::new("delay", DURATION, "Before the response."),
    Key::new("drop", Words(&["before", "after"]), "Drops the connection, before or after the request has taken effect."),
];

pub const HTTP_MATCH: &[Key] = &[
    Key::new("json", Any, "A subset of the body."),
    Key::new("regex", Text, "Sought in the body."),
    Key::new("headers", HEADERS, "* stands for any text."),
];

pub const SCRIPT: &[Key] = &[
    Key::new(
        "responses",
        List(&Table(SCRIPT_ENTRY)),
        "The script. The first unused entry that fits answers.",
    ),
    Key::new("default_response", TEXT_OR_HOOK, "Answers when no entry fits."),
    Key::new("model", Text, "The name that is priced."),
    Key::new("delay", DURATION, "Before each reply."),
    Key::new("error_rate", SHARE, "The share of requests that get a 500, drawn from --seed."),
    Key::new("token_usage", TOKEN_USAGE, "Of each reply."),
    Key::new("framing", FRAMINGS, "A legal but unusual way to send each stream."),
];

pub const SCRIPT_ENTRY: &[Key] = &[
    Key::new("match", MATCHER, "What the newest user or tool messages must hold."),
    Key::new("response", TEXT_OR_HOOK, "What the model says."),
    Key::new("tool_calls", List(&Table(SCRIPTED_CALL)), "The tools that the model asks for."),
    Key::new("reasoning", Text, "What the model thinks first."),
    Key::new(
        "finish_reason",
        Text,
        "Why it stops: stop, tool_calls, length, content_filter, or any word.",
    ),
    Key::new("headers", HEADERS, "Of the HTTP response."),
    Key::new("times", TIMES, "How often the entry may answer."),
    Key::new("error", Table(HTTP_ERROR), "An HTTP error in place of a reply."),
    Key::new("cut_after", CHUNKS, "Breaks the connection after this many chunks."),
    Key::new("close_after", CHUNKS, "Ends the response cleanly after this many chunks."),
    Key::new("error_after", CHUNKS, "Sends an error inside the response after this many chunks."),
    Key::new("stall_after", CHUNKS, "Sends nothing more after this many chunks."),
    Key::new("stall_for", DURATION, "Sends the rest after this long."),
    Key::new("side", Flag, "The entry answers only side requests, such as one for a summary."),
    Key::new("delay", DURATION, ""),
    Key::new("token_usage", TOKEN_USAGE, ""),
];

pub const SCRIPTED_CALL: &[Key] = &[
    Key::new("name", Text, "").required(),
    Key::new("args", ARGUMENTS, ""),
    Key::new("id", Text, ""),
];

pub const HTTP_ERROR: &[Key] = &[
    Key::new("status", Schema(|| json!({"type": "integer", "minimum": 400, "maximum": 599})), ""),
    Key::new("message", Text, ""),
    Key::new(
        "code",
        Text,
        "`context_length_exceeded` gives the API's own error for a request that is too long.",
    ),
];

pub const USAGE: &[Key] = &[
    Key::new("input_tokens", Count(0), "Tokens of the request."),
    Key::new("output_tokens", Count(0), "Tokens of the reply."),
    Key::new("cached_tokens", Count(0), "Of the request's tokens, those read from the cache."),
    Key::new(
        "cache_write_tokens",
        Count(0),
        "Of the request's tokens, those written to the cache.",
    ),
];

pub const TOOL_MOCK: &[Key] = &[
    Key::new("response", Any, "The output."),
    Key::new("responses", List(&Any), "An output for each call, in order."),
    Key::new("error", OneOf(&[Text, Table(TOOL_ERROR)]), "The failure."),
    Key::new("delay", DURATION, ""),
    Key::new("times", TIMES, "After this many calls the real tool runs."),
    Key::new("after", Count(0), "The real tool takes this many calls first."),
    Key::new("side_effect", OneOf(&[Table(&[FILES]), HARNESS_HOOK]), "What the call changes."),
    Key::new("description", Text, "What the model is told."),
    Key::new(
        "parameters",
        Schema(|| json!({"type": "object"})),
        "The JSON Schema that the model is given.",
    ),
    Key::new("risk", Words(&["low", "medium", "high"]), "Default: the real tool's, else low."),
];

pub const TOOL_ERROR: &[Key] =
    &[Key::new("code", Text, ""), Key::new("message", Text, "").required()];

pub const HOOK: Key = Key::new("hook", Text, "A function that the harness registers.").required();
pub const REGEX: Key = Key::new("regex", Text, "").required();
pub const FILES: Key = Key::new("files", Map(&Text), "Text by path.").required();

pub const DURATION: Shape = Named(
    "duration",
    &Schema(|| {
        let about = "\"250ms\", \"30s\", \"5m\", or a number of milliseconds.";
        json!({"description": about, "type": ["string", "number"]})
    }),
);
pub const HEADERS: Shape = Map(&OneOf(&[Text, Count(0)]));
/// A table, or a variable that holds one.
pub const ARGUMENTS: Shape = Schema(|| json!({"type": ["object", "string"]}));
pub const AMOUNT: Shape = Schema(|| json!({"type": "number", "minimum": 0}));
const SHARE: Shape = Schema(|| json!({"type": "number", "minimum": 0, "maximum": 1}));
const PASS_RATE: Shape = Schema(|| json!({"type": "number", "exclusiveMinimum": 0, "maximum": 1}));
const TIMES: Shape = OneOf(&[Count(1), Schema(|| json!({"const": "always"}))]);
const CHUNKS: Shape = OneOf(&[Count(0), Words(&["half"])]);
const FRAMINGS: Shape = Schema(
    || json!({"enum": crate::evidence::Framing::CHOICES.iter().map(|it| it.0).collect::<Vec<_>>()}),
);
const HARNESS_HOOK: Shape = Named("harnessHook", &Table(&[HOOK]));
pub const COMMAND: Shape =
    Schema(|| json!({"type": "array", "items": {"type": "string"}, "minItems": 1}));
const ONE_HOOK: Shape = Named("hook", &OneOf(&[COMMAND, HARNESS_HOOK]));
const HOOKS: Shape = Named("hooks", &OneOf(&[ONE_HOOK, List(&ONE_HOOK)]));
const TEXT_OR_HOOK: Shape = Named("response", &OneOf(&[Text, HARNESS_HOOK]));
const MATCHER: Shape = OneOf(&[Text, Table(&[REGEX]), HARNESS_HOOK]);
const INPUT: Shape = Named("input", &OneOf(&[Text, Table(USER_INPUT)]));
const AGENT: Shape = OneOf(&[Text, Table(BUILTIN)]);
const POLICY_NAMES: Shape = Schema(|| json!({"enum": super::policy::NAMED.map(|(name, _)| name)}));
const POLICY: Shape = OneOf(&[POLICY_NAMES, HARNESS_HOOK, List(&Table(RULE))]);
const TOKEN_USAGE: Shape = Named("usage", &Table(USAGE));
const ASSERTION: Shape = Named("assertion", &Shape::Assertion);
const ASSERTIONS: Shape = Named("assertions", &List(&ASSERTION));
const NAMED_CASE: Shape =
    Schema(|| json!({"allOf": [{"$ref": "#/definitions/case"}], "required": ["name"]}));
