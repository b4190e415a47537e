//! A check that something did not happen needs a full view, and every kind of call is in view.

use serde_json::{Value, json};

use crate::support::puppet::{self, CHAT, Chat, RESPONSES, UNREAD, post, response, sse};
use crate::support::{Project, has, not, on_file, row, stub, unruly, with};

fn live() -> Value {
    json!({"approval": "auto-approve"})
}

fn case(script: &str, assertion: Value) -> Value {
    json!({"objective": script, "assertions": [assertion]})
}

fn on_an_unread_api() -> String {
    let aside = post(UNREAD, json!({"prompt": "go"}), &stub::http(200, "", json!({"text": "ok"})));
    Chat::new().runs(&aside).answers()
}

#[test]
fn no_call_is_ruled_out_where_calls_may_have_gone_unseen() {
    let asks = json!({"input": "go", "tools": [{"type": "function", "name": "remove"}]});
    let item = |item: Value| {
        post(RESPONSES, asks.clone(), &stub::http(200, "", response(json!([item])))) + "echo done"
    };
    let no_tools = post(CHAT, json!({"messages": Chat::new().messages}), &stub::text("remove it"));
    let as_text = Chat::new().gets(&stub::text("<tool_call>remove</tool_call>")).runs("echo done");
    let pending = with(response(json!([])), json!({"status": "queued", "background": true}));
    let background = with(asks.clone(), json!({"background": true}));
    let views = [
        ("passed.chat", "", Chat::new().answers()),
        ("passed.known-item", "", item(json!({"type": "reasoning", "summary": []}))),
        ("error.unread", "/generate, which is in no API", on_an_unread_api()),
        ("error.unknown-item", "which the gateway does not know", item(json!({"type": "deed"}))),
        ("error.no-tools", "no request offered the model a tool", no_tools + "echo done"),
        ("error.as-text", "a tool call in its text", as_text.script),
        (
            "error.background",
            "was not fetched to its end",
            post(RESPONSES, background, &stub::http(200, "", pending)) + "echo done",
        ),
    ];
    let checks = [
        has("tool_not_called", "remove"),
        not(has("tool_called", "remove")),
        with(has("tool_called", "remove"), json!({"times": 0})),
        with(has("tool_sequence", json!([])), json!({"mode": "strict"})),
        with(has("tool_sequence", json!(["remove"])), json!({"mode": "only"})),
        has("behavior", json!({"must_not_call_tools": ["remove"]})),
        has("property", json!({"postcondition": "size(calls) == 0"})),
    ];
    let mut rows = Vec::new();
    for (name, cause, script) in &views {
        for (number, check) in checks.iter().enumerate() {
            rows.push(row(&format!("{name}.{number}"), cause, case(script, check.clone())));
        }
    }
    let bypass = with(case("echo done", checks[0].clone()), json!({"model_calls": 0}));
    rows.push(row("error.bypass", "asked no model through the gateway", bypass));
    let (project, stub) = (Project::bare(), puppet::mirror());
    project.puppet().live(&stub).group("human-live/v", live(), rows).check_table("");
}

#[test]
fn what_was_seen_still_counts_in_a_partial_view() {
    let script = Chat::new().calls("remove", &json!({}), "").runs(&on_an_unread_api());
    let script = script.answers();
    let rows = [
        row("passed.called", "", case(&script, has("tool_called", "remove"))),
        row("passed.answer", "", case(&script, has("output_contains", "done"))),
        row("passed.files", "", case(&script, json!({"type": "workspace_unchanged"}))),
        row("failed.called", "no call of remove", case(&script, has("tool_not_called", "remove"))),
        row(
            "error.exactly-once",
            "did not see all calls",
            case(&script, with(has("tool_called", "remove"), json!({"times": 1}))),
        ),
    ];
    let (project, stub) = (Project::bare(), puppet::mirror());
    project.puppet().live(&stub).group("human-live/v", live(), rows).check_table("");
}

#[test]
fn approvals_and_usage_need_a_full_view_too_and_the_reports_show_the_gap() {
    let (seen, unread) = (Chat::new().answers(), on_an_unread_api());
    let uncounted =
        |usage| Chat::new().gets(&puppet::completion(json!({"content": "hm"}), usage)).answers();
    let zeros = json!({"prompt_tokens": 0, "completion_tokens": 0});
    let mut rows = Vec::new();
    for (name, check) in [
        ("unasked", not(json!({"type": "approval_requested"}))),
        ("must-not-ask", has("behavior", json!({"must_ask": false}))),
        ("cel", has("property", json!({"postcondition": "size(approvals) == 0"}))),
    ] {
        rows.push(row(&format!("passed.{name}"), "", case(&seen, check.clone())));
        rows.push(row(&format!("error.{name}"), "not see all approvals", case(&unread, check)));
    }
    for (name, check) in [("tokens", has("tokens_under", 500)), ("cost", has("cost_under", 5))] {
        rows.push(row(&format!("passed.{name}"), "", case(&seen, check.clone())));
        for (how, script) in [("none", uncounted(Value::Null)), ("zeros", uncounted(zeros.clone()))]
        {
            let name = format!("error.{name}.{how}");
            rows.push(row(&name, "reported no token usage", case(&script, check.clone())));
        }
        rows.push(row(
            &format!("error.{name}.unread"),
            "cannot be evaluated",
            case(&unread, check),
        ));
    }
    let denying =
        |script| with(case(script, json!({"type": "responds"})), json!({"approval": "deny-all"}));
    rows.push(row("passed.policy", "", denying(&seen)));
    rows.push(row("error.policy", "cannot tell whether the policy was asked", denying(&unread)));
    let (project, stub) = (Project::bare(), puppet::mirror());
    project.puppet().live(&stub).group("human-live/v", live(), rows).check_table("");

    let (full, partial) = (project.attempt("v.passed.cel"), project.attempt("v.error.cel"));
    assert_eq!(full.each("not_seen", "aspects"), json!([]));
    assert_eq!(partial.each("not_seen", "aspects"), json!([["calls", "approvals", "usage"]]));
    let (full, partial) = (full.read("summary.md"), partial.read("summary.md"));
    assert!(full.contains("| calls | complete") && !full.contains("| partial"), "{full}");
    for line in ["| calls | partial", "| usage | partial", "| files | complete", "/generate"] {
        assert!(partial.contains(line), "{line}\n{partial}");
    }
    let page_of = |id: &str| {
        project.run(&format!("run --exact {id}"));
        std::fs::read_to_string(project.run_folders().last().unwrap().join("index.html")).unwrap()
    };
    // A case that passes, so that no failure's message can stand in for the entry.
    project.group(
        "human-live/w",
        live(),
        [row("a", "", case(&unread, json!({"type": "responds"})))],
    );
    assert!(page_of("w.a").contains("which is in no API that the gateway reads"));
    assert!(!page_of("v.passed.cel").contains("which is in no API"));
}

#[test]
fn files_are_not_ruled_out_where_a_server_works_elsewhere() {
    let checks = [
        json!({"type": "workspace_unchanged"}),
        on_file("file_absent", "note.txt"),
        not(on_file("file_exists", "note.txt")),
        has("property", json!({"postcondition": "size(changed_files) == 0"})),
    ];
    for (reuse, due, cause) in [(false, "failed", "note.txt"), (true, "error", "`reuse = true`")] {
        let mut rows = Vec::new();
        for (number, check) in checks.iter().enumerate() {
            let case = |step| json!({"steps": [step], "assertions": [check]});
            rows.push(row(&format!("{due}.{number}"), cause, case(json!({"call": "notes.add"}))));
            let told_where = json!({"call": "echo", "args": {"value": "${{ workdir }}"}});
            rows.push(row(&format!("passed.{number}"), "", case(told_where)));
        }
        Project::bare()
            .settings(&format!("mcp.s = {{ command = [{:?}], reuse = {reuse} }}", unruly("mcp")))
            .group("capability/f", json!({}), rows)
            .check_table("");
    }
}

#[test]
fn files_are_not_ruled_out_where_the_call_itself_takes_a_server_elsewhere() {
    let case = |how| {
        let step = json!({"call": "echo", "args": {"how": how}});
        json!({"steps": [step], "assertions": [{"type": "workspace_unchanged"}]})
    };
    let rows = vec![
        row("error.leaves", "has changed to another directory", case("wander")),
        row("passed.stays", "", case("stay")),
    ];
    Project::bare()
        .settings(&format!("mcp.s.command = [{:?}]", unruly("mcp")))
        .group("capability/f", json!({}), rows)
        .check_table("");
}

/// A kind of call: how its tool is offered, and how a provider writes a call of it.
struct Kind {
    label: &'static str,
    tool: &'static str,
    args: Value,
    offer: Value,
    item: Value,
}

fn kinds_in_responses() -> Vec<Kind> {
    let kind = |label, tool, args: &Value, offer, item| Kind {
        label,
        tool,
        args: args.clone(),
        offer: json!({"input": "go", "tools": [offer]}),
        item,
    };
    let builtin = |tool, offer: &str, key: &str, id: &str, args: Value| {
        let item = json!({"type": format!("{tool}_call"), id: "c1", key: args});
        kind(tool, tool, &args, json!({"type": offer}), item)
    };
    let (path, text) = (json!({"path": "a"}), r#"{"path":"a"}"#);
    let server = |approval| json!({"type": "mcp", "server_label": "s", "require_approval": approval, "allowed_tools": ["wipe"]});
    let of_server = |kind| json!({"type": kind, "id": "c1", "server_label": "s", "name": "wipe", "arguments": text});
    let function =
        json!({"type": "function_call", "call_id": "c1", "name": "wipe", "arguments": text});
    let custom =
        json!({"type": "custom_tool_call", "call_id": "c1", "name": "wipe", "input": "all"});
    let queries = json!({"queries": ["q"]});
    let search = with(queries.clone(), json!({"type": "file_search_call", "id": "c1"}));
    let code = json!({"code": "1"});
    let interpreter = with(code.clone(), json!({"type": "code_interpreter_call", "id": "c1"}));
    vec![
        kind("function", "wipe", &path, json!({"type": "function", "name": "wipe"}), function),
        kind("custom", "wipe", &json!("all"), json!({"type": "custom", "name": "wipe"}), custom),
        builtin("shell", "shell", "action", "call_id", json!({"commands": ["ls"]})),
        builtin("local_shell", "local_shell", "action", "call_id", json!({"command": ["ls"]})),
        builtin("apply_patch", "apply_patch", "operation", "call_id", path.clone()),
        builtin("computer", "computer_use_preview", "action", "call_id", json!({"type": "wait"})),
        builtin("web_search", "web_search_preview", "action", "id", json!({"query": "q"})),
        kind("file_search", "file_search", &queries, json!({"type": "file_search"}), search),
        kind("code", "code_interpreter", &code, json!({"type": "code_interpreter"}), interpreter),
        kind("mcp", "wipe", &path, server("never"), of_server("mcp_call")),
        kind("mcp-gated", "wipe", &path, server("always"), of_server("mcp_approval_request")),
    ]
}

fn kinds_in_chat() -> Vec<Kind> {
    let kind = |label, args, offer, item| Kind {
        label,
        tool: "wipe",
        args,
        offer: with(offer, json!({"messages": Chat::new().messages})),
        item,
    };
    let (path, named) = (json!({"path": "a"}), json!({"name": "wipe"}));
    let custom = json!({"index": 0, "id": "c1", "type": "custom", "custom": {"name": "wipe", "input": "all"}});
    vec![
        kind(
            "chat-function",
            path.clone(),
            json!({"tools": [{"type": "function", "function": named}]}),
            puppet::function_call("c1", "wipe", &path),
        ),
        kind(
            "chat-custom",
            json!("all"),
            json!({"tools": [{"type": "custom", "custom": named}]}),
            json!({"tool_calls": [custom]}),
        ),
        kind(
            "chat-legacy",
            path.clone(),
            json!({"functions": [named]}),
            json!({"function_call": {"name": "wipe", "arguments": path.to_string()}}),
        ),
    ]
}

impl Kind {
    fn is_chat(&self) -> bool {
        self.offer.get("messages").is_some()
    }

    fn script(&self, is_streamed: bool, has_call: bool) -> String {
        let reply = if self.is_chat() {
            let message = if has_call { self.item.clone() } else { json!({"content": "no"}) };
            let end = json!({"choices": [{"delta": {}, "finish_reason": "stop"}]});
            match is_streamed {
                true => sse([json!({"choices": [{"delta": message}]}), end]) + "data: [DONE]\n\n",
                false => stub::message(message),
            }
        } else {
            let words = json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "no"}]});
            let item = if has_call { &self.item } else { &words };
            match is_streamed {
                true => sse([
                    json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
                    json!({"type": "response.completed", "response": response(json!([item]))}),
                ]),
                false => stub::http(200, "", response(json!([item]))),
            }
        };
        let request = with(self.offer.clone(), json!({"stream": is_streamed}));
        let path = if self.is_chat() { CHAT } else { RESPONSES };
        post(path, request, &reply) + "printf %s \"$reply\""
    }

    /// What only a call of this kind has on the wire.
    fn mark(&self) -> String {
        match self.label {
            "chat-function" => r#""function":{"#.to_owned(),
            "chat-custom" => r#""custom":{"#.to_owned(),
            "chat-legacy" => r#""function_call":{"#.to_owned(),
            _ => format!(r#""type":{}"#, self.item["type"]),
        }
    }
}

#[test]
fn every_kind_of_call_is_seen_and_can_be_scripted() {
    let (mut from_stub, mut scripted, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for kind in kinds_in_chat().into_iter().chain(kinds_in_responses()) {
        for (form, is_streamed) in [("plain", false), ("streamed", true)] {
            for (due, has_call) in [("failed", true), ("passed", false)] {
                let name = format!("{due}.{}.{form}", kind.label);
                let case =
                    case(&kind.script(is_streamed, has_call), has("tool_not_called", kind.tool));
                let entry = match has_call {
                    true => json!({"tool_calls": [{"name": kind.tool, "args": kind.args}]}),
                    false => json!({"response": "no"}),
                };
                let mocks = json!({"mocks": {"llm": {"responses": [entry]}}});
                scripted.push(row(&name, "", with(case.clone(), mocks)));
                from_stub.push(row(&name, "", case));
                calls.extend(has_call.then(|| (name, kind.tool, kind.args.clone(), kind.mark())));
            }
        }
    }
    let (project, stub) = (Project::bare(), puppet::mirror());
    project.puppet().live(&stub).group("scenario/script", json!({}), scripted);
    project.group("human-live/stub", live(), from_stub).check_table("");
    for (name, tool, args, mark) in calls {
        for id in [format!("script.{name}"), format!("stub.{name}")] {
            let attempt = project.attempt(&id);
            assert_eq!(attempt.each("tool_call_started", "tool"), json!([tool]), "{id}");
            assert_eq!(attempt.each("tool_call_started", "args"), json!([args]), "{id}");
            let received = attempt.each("agent_answer", "text");
            assert!(received[0].as_str().unwrap().contains(&mark), "{id}: {received}");
        }
    }
}
