//! Outputs are read whole, and as a person would read them.

use serde_json::{Value, json};

use crate::support::puppet::{self, Chat, print};
use crate::support::{Project, docx, has, not, row, unruly, with};

fn with_server() -> Project {
    let project = Project::bare();
    project.settings(&format!("mcp.s.command = [{:?}]", unruly("mcp")));
    project
}

fn echo(args: Value, assertions: Value) -> Value {
    json!({"steps": [{"call": "echo", "args": args, "assertions": assertions}]})
}

#[test]
fn every_part_of_an_mcp_result_is_searched() {
    let result = |result| json!({"how": "verbatim", "result": result});
    let after_text = |block| result(json!({"content": [{"type": "text", "text": "see"}, block]}));
    let resource = |keys| {
        after_text(json!({"type": "resource", "resource": with(json!({"uri": "file:///a"}), keys)}))
    };
    let text = json!([{"type": "text", "text": "a \"pin\""}]);
    let mut rows = Vec::new();
    for (name, code, args) in [
        ("second-text", "ok", after_text(text[0].clone())),
        ("resource", "ok", resource(json!({"text": "a \"pin\""}))),
        ("blob", "ok", resource(json!({"blob": "YSAicGluIg=="}))),
        (
            "link",
            "ok",
            after_text(json!({"type": "resource_link", "uri": "file:///a", "name": "a \"pin\""})),
        ),
        ("beside-structure", "ok", result(json!({"content": text, "structuredContent": {"n": 1}}))),
        (
            "in-a-failure",
            "failed",
            result(json!({"content": text, "structuredContent": {"n": 1}, "isError": true})),
        ),
        (
            "data",
            "failed",
            json!({"error": {"code": -32000, "message": "no", "data": {"why": ["a \"pin\""]}}}),
        ),
    ] {
        let case = |check| echo(args.clone(), json!([has("result_code", code), check]));
        rows.extend([
            row(&format!("passed.{name}.has"), "", case(has("output_contains", "a \"pin\""))),
            row(
                &format!("passed.{name}.lacks"),
                "",
                case(not(has("output_contains", "a \"pen\""))),
            ),
            row(&format!("failed.{name}.text"), "", case(not(has("output_contains", "a \"pin\"")))),
            row(&format!("failed.{name}.regex"), "", case(not(has("output_matches", "a .pin")))),
        ]);
    }
    let both = result(json!({"content": text, "structuredContent": {"n": 1}}));
    let saved = json!({"steps": [
        {"call": "echo", "args": both, "save": "first", "assertions": [has("output_equals", json!({"n": 1}))]},
        {"call": "typed", "args": {"n": "${{ first.output.n }}"}, "assertions": [{"type": "json", "path": "/n", "value": 1}]},
    ]});
    rows.push(row("passed.structure-is-kept", "", saved));
    with_server().group("capability/m", json!({}), rows).check_table("");
}

#[test]
fn what_the_runner_does_not_offer_a_server_is_an_error_by_name() {
    let fails = |code: i32| {
        echo(
            json!({"error": {"code": code, "message": "no"}}),
            json!([has("result_code", "failed")]),
        )
    };
    let asks = |method, params| {
        echo(
            json!({"how": "ask", "method": method, "params": params}),
            json!([{"type": "responds"}]),
        )
    };
    let form = |field| {
        let schema = json!({"type": "object", "properties": {"who": field}, "required": ["who"]});
        asks("elicitation/create", json!({"message": "Who?", "requestedSchema": schema}))
    };
    let sampling = asks("sampling/createMessage", json!({"messages": [], "maxTokens": 1}));
    let rows = [
        row("passed.own-failure", "", fails(-32603)),
        row("error.capability", "needs a capability of the client", fails(-32021)),
        row("error.url", "needs an elicitation in URL mode", fails(-32042)),
        row("error.task", "as a task", fails(-32601)),
        row("passed.ping", "", asks("ping", json!({}))),
        row("error.sampling", "needs sampling", sampling),
        row("passed.form", "", form(json!({"type": "string", "default": "me"}))),
        row("error.form", "needs a value for `who`", form(json!({"type": "string"}))),
    ];
    with_server().group("capability/m", json!({}), rows).check_table("");
}

#[test]
fn an_answer_is_compared_as_a_person_reads_it() {
    let case = |bytes: &[u8], check| json!({"objective": print(bytes), "assertions": [check]});
    let mut rows = Vec::new();
    for (name, printed, read) in [
        ("colours", "all \x1b[1;31mgo\x1b[0mne", "all gone"),
        ("link", "see \x1b]8;;file:///a\x1b\\this\x1b]8;;\x1b\\ file", "see this file"),
        ("accent", "cafe\u{301}", "café"),
        ("apostrophe", "I won’t", "I won't"),
        ("spaces", "5\u{a0}fi\u{200b}les", "5 files"),
        ("line-ends", "a\r\nb", "a\nb"),
    ] {
        let case = |check| case(printed.as_bytes(), check);
        rows.extend([
            row(&format!("passed.{name}"), "", case(has("output_contains", read))),
            row(&format!("failed.{name}.text"), "", case(not(has("output_contains", read)))),
            row(&format!("failed.{name}.regex"), "", case(not(has("output_matches", read)))),
        ]);
    }
    let coloured_json = json!({"type": "json", "path": "/n", "value": 1});
    rows.extend([
        row("passed.equals", "", case(b"\x1b[32myes\x1b[0m\n", has("output_equals", "yes"))),
        row("passed.json", "", case(b"{\x1b[34m\"n\"\x1b[0m: 1}", coloured_json)),
        row("failed.only-colours", "", case(b"\x1b[0m", json!({"type": "responds"}))),
        row("failed.asked-exactly", "", case(b"I won't", has("output_contains", "won’t"))),
        row("passed.decoded", "", case("thé".as_bytes(), not(has("output_contains", "café")))),
        row("error.garbled", "is not UTF-8", case(b"caf\xe9", not(has("output_contains", "café")))),
    ]);
    let defaults = json!({"model_calls": 0, "mocks": {"llm": {"default_response": "-"}}});
    Project::bare().puppet().group("scenario/t", defaults, rows).check_table("");
}

#[test]
fn a_file_is_read_whole_or_not_at_all() {
    let relation = r#"<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships"><Relationship Id="a" Type="http://schemas.openxmlformats.org/officeDocument/2006/relationships/footer" Target="bottom.xml"/></Relationships>"#;
    let in_footer = docx::archive(&[
        ("word/document.xml", &docx::part("document", "<w:t>body</w:t>")),
        ("word/_rels/document.xml.rels", relation),
        ("word/bottom.xml", &docx::part("ftr", "<w:t>é 1</w:t>")),
    ]);
    let (whole, project) = (docx::of_run("<w:t>é 1</w:t>"), Project::new());
    let mut rows = Vec::new();
    for (name, cause, bytes) in [
        ("passed.other.txt", "", "è 1".into()),
        ("failed.plain.txt", "", "é 1".into()),
        ("failed.marked-utf16.txt", "", b"\xff\xfe\xe9\0 \x001\0".to_vec()),
        ("error.latin1.txt", "is not UTF-8 text", b"\xe9 1".to_vec()),
        ("error.archive.zip", "is not UTF-8 text", whole.clone()),
        ("passed.other.docx", "", docx::of_run("<w:t>é</w:t><w:tab></w:tab><w:t>1</w:t>")),
        ("failed.footer.docx", "", in_footer),
        (
            "failed.symbol.docx",
            "",
            docx::of_run(
                r#"<w:sym w:font="Arial" w:char="00E9"/><w:t xml:space="preserve"> 1</w:t>"#,
            ),
        ),
        ("error.cut.docx", "cannot read", whole[..whole.len() / 2].to_vec()),
    ] {
        project.file(&format!("tests/ai/fixtures/{name}"), bytes);
        let lacks = not(json!({"type": "file_contains", "path": name, "value": "é 1"}));
        let copies = json!({"fixture_copies": [{"from": name, "to": name}]});
        rows.push(row(name, cause, with(echo(json!({}), json!([lacks])), copies)));
    }
    project.group("capability/f", json!({}), rows).check_table("");
}

#[test]
fn all_tokens_that_are_billed_count() {
    let mut rows = Vec::new();
    for (name, usage) in [
        ("stated", json!({"prompt_tokens": 100, "completion_tokens": 400, "total_tokens": 500})),
        (
            "in-total-only",
            json!({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 500}),
        ),
        (
            "reasoning-within",
            json!({"prompt_tokens": 100, "completion_tokens": 400, "completion_tokens_details": {"reasoning_tokens": 390}}),
        ),
    ] {
        let script = Chat::new().gets(&puppet::completion(json!({"content": "hi"}), usage)).script;
        let case = |checks| json!({"objective": script, "assertions": checks});
        let enough = json!([has("tokens_under", 500), has("cost_under", 0.51)]);
        rows.extend([
            row(&format!("passed.{name}"), "", case(enough)),
            row(
                &format!("failed.{name}.tokens"),
                r#""actual":500"#,
                case(json!([has("tokens_under", 499)])),
            ),
            row(
                &format!("failed.{name}.cost"),
                r#""actual":0.5"#,
                case(json!([has("cost_under", 0.49)])),
            ),
        ]);
    }
    let (project, stub) = (Project::bare(), puppet::mirror());
    project.puppet().live(&stub).group("human-live/u", json!({}), rows).check_table("");
}
