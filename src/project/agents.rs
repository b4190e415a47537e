//! The setting `agents`.

use serde_json::Value;

use super::settings::{
    ATTEMPT_VARIABLES, BUILTIN_AGENT, Program, ToolRisk, named, program, risks, variables_of,
};
use crate::source::{Cursor, Fields};

#[derive(Clone, Debug)]
pub struct AgentSettings {
    pub program: Program,
    pub protocol: AgentProtocol,
    pub blocked_exit_code: Option<i32>,
    pub risks: Vec<ToolRisk>,
}

#[derive(Clone, Debug)]
pub enum AgentProtocol {
    /// Each turn starts the program, whose stdout is the answer.
    Stdio,
    Acp,
    Web(Box<WebSettings>),
}

/// Of an agent that is a web service.
#[derive(Clone, Debug)]
pub struct WebSettings {
    pub url: String,
    pub headers: Vec<(String, String)>,
    pub reuse: bool,
    pub protocol: WebProtocol,
}

#[derive(Clone, Debug)]
pub enum WebProtocol {
    AgUi,
    VercelAi,
    Http(Box<HttpShape>),
}

/// Each text but a URL is a JSON Pointer.
#[derive(Clone, Debug)]
pub struct HttpShape {
    pub body: Value,
    pub answer: String,
    pub error: Option<String>,
    pub approval: Option<ApprovalShape>,
}

#[derive(Clone, Debug)]
pub struct ApprovalShape {
    pub request: String,
    /// This and the next start at the request.
    pub tool: String,
    pub args: String,
    pub url: Option<String>,
    pub body: Value,
}

const OF_ALL: [&str; 6] = ["command", "bin", "args", "env", "protocol", "risk"];
const OF_SERVICES: [&str; 3] = ["url", "headers", "reuse"];
const OF_HTTP: [&str; 4] = ["body", "answer", "error", "approval"];
const TURN_VARIABLES: [&str; 7] =
    ["port", "message", "messages", "thread", "approved", "decision", "request."];

pub fn read(name: Cursor<'_>, table: Cursor<'_>) -> Option<AgentSettings> {
    if name.as_text() == Some(BUILTIN_AGENT) {
        return name.reject(format!("`{BUILTIN_AGENT}` is the name of the runner's own agent"));
    }
    let fields =
        table.fields(&[&OF_ALL[..], &["blocked-exit-code"], &OF_SERVICES, &OF_HTTP].concat())?;
    let protocol = match fields.get("protocol") {
        Some(it) => it.known("protocol", ["stdio", "acp", "ag-ui", "vercel-ai", "http"])?,
        None if fields.has("url") => {
            return fields.missing(
                "an agent with a `url` needs a `protocol`: `ag-ui`, `vercel-ai` or `http`",
            );
        }
        None => "stdio",
    };
    let is_a_service = !["stdio", "acp"].contains(&protocol);
    for (keys, applies) in [
        (&["blocked-exit-code"][..], protocol == "stdio"),
        (&OF_SERVICES, is_a_service),
        (&OF_HTTP, protocol == "http"),
    ] {
        fields.forbid(
            if applies { &[] } else { keys },
            &format!("with the protocol `{protocol}`"),
            "remove it",
        );
    }
    let reuse = fields.read("reuse", Cursor::flag).unwrap_or(false);
    let variables = if is_a_service {
        [variables_of(table, reuse)?, &TURN_VARIABLES].concat()
    } else {
        ATTEMPT_VARIABLES.to_vec()
    };
    let web = |protocol| {
        let (url, headers) =
            (fields.require("url")?.name()?, named(&fields, "headers", |_, it| it.string()));
        Some(AgentProtocol::Web(Box::new(WebSettings { url, headers, reuse, protocol })))
    };
    let protocol = match protocol {
        "stdio" => AgentProtocol::Stdio,
        "acp" => AgentProtocol::Acp,
        "ag-ui" => web(WebProtocol::AgUi)?,
        "vercel-ai" => web(WebProtocol::VercelAi)?,
        _ => web(WebProtocol::Http(Box::new(http_shape(&fields)?)))?,
    };
    let blocked_exit_code = fields.read("blocked-exit-code", |it| match it.count()? {
        code @ 1..=255 => Some(code as i32),
        _ => it.reject("expected an exit code from 1 to 255"),
    });
    Some(AgentSettings {
        program: program(&fields, &variables)?,
        protocol,
        blocked_exit_code,
        risks: risks(&fields),
    })
}

fn pointer(cursor: Cursor<'_>) -> Option<String> {
    match cursor.string()? {
        text if text.is_empty() || text.starts_with('/') => Some(text),
        _ => cursor.reject("expected a JSON Pointer, such as `/choices/0/text`"),
    }
}

fn names_any(value: Cursor<'_>, names: &[&str]) -> bool {
    let texts = crate::base::json::strings_in(&value.value());
    texts.iter().flat_map(|it| crate::source::variables::named_in(it)).any(|it| names.contains(&it))
}

fn http_shape(fields: &Fields<'_>) -> Option<HttpShape> {
    let body = fields.require("body")?;
    if !names_any(body, &["message", "messages"]) {
        body.refuse(
            "this body would be the same whatever the user says",
            "put `${{ message }}` or `${{ messages }}` into it",
        );
    }
    let approval = fields.read("approval", |table| {
        let fields = table.fields(&["request", "tool", "args", "url", "body"])?;
        if fields.has("body") && !names_any(table, &["approved", "decision"]) {
            table.refuse(
                "this answer would be the same whatever the policy says",
                "put `${{ approved }}` or `${{ decision }}` into its `body` or its `url`",
            );
        }
        Some(ApprovalShape {
            request: pointer(fields.require("request")?)?,
            tool: fields.read("tool", pointer).unwrap_or_else(|| "/tool".to_owned()),
            args: fields.read("args", pointer).unwrap_or_else(|| "/args".to_owned()),
            url: fields.read("url", Cursor::name),
            body: fields.require("body")?.value(),
        })
    });
    Some(HttpShape {
        body: body.value(),
        answer: pointer(fields.require("answer")?)?,
        error: fields.read("error", pointer),
        approval,
    })
}
