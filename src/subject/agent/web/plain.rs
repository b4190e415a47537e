//! `protocol = "http"`: the settings say what to post, and where the reply has the answer.

use serde_json::{Value, json};

use super::connection::{Connection, Received};
use crate::base::text::{one_line, plain};
use crate::evidence::{AttemptError, Execution};
use crate::project::agents::HttpShape;
use crate::subject::agent::TurnOutcome;

fn found<'a>(reply: &'a Received, pointer: &'a str) -> impl Iterator<Item = &'a Value> {
    let is_nothing = |it: &&Value| it.is_null() || **it == json!([]) || **it == false;
    reply.events.iter().filter_map(move |it| it.pointer(pointer)).filter(move |it| !is_nothing(it))
}

/// With no pointer, a token such as `1.50` is text as it came, though it is JSON too.
fn pieces_of_answer(reply: &Received, pointer: &str) -> Vec<String> {
    if !pointer.is_empty() {
        return found(reply, pointer).map(|it| plain(it).into_owned()).collect();
    }
    let is_quoted = |text: &String| text.starts_with('"');
    let piece = |(event, text): (&Value, &String)| {
        if is_quoted(text) { plain(event).into_owned() } else { text.clone() }
    };
    reply.events.iter().zip(&reply.texts).map(piece).collect()
}

pub async fn turn(
    connection: &Connection<'_>,
    shape: &HttpShape,
    history: &mut Vec<Value>,
    message: &str,
) -> Result<TurnOutcome, AttemptError> {
    history.push(json!({"role": "user", "content": message}));
    let mut variables = connection.variables();
    variables.set("message", message);
    variables.set("messages", history.clone());
    let (mut url, mut body, mut answer) = (connection.url(), &shape.body, None::<String>);
    let last = loop {
        let reply = match connection.post_to(url, &variables.value(body)?, &variables).await? {
            Ok(reply) => reply,
            Err(failure) => return Ok(failure),
        };
        if let Some(error) =
            shape.error.iter().find_map(|it| found(&reply, it).find(|it| **it != ""))
        {
            return Ok(TurnOutcome::new(Execution::Failed, plain(error)));
        }
        let asked = shape
            .approval
            .as_ref()
            .and_then(|it| Some((it, found(&reply, &it.request).next()?.clone())));
        for piece in pieces_of_answer(&reply, &shape.answer)
            .iter()
            .filter(|_| reply.is_a_stream || asked.is_none())
        {
            answer.get_or_insert_default().push_str(piece);
        }
        let Some((approval, request)) = asked else { break reply };
        let tool = request.pointer(&approval.tool).and_then(Value::as_str);
        let tool = tool.ok_or_else(|| {
            connection.error(&format!(
                "asks for an approval with no tool's name at `{}`: {request}",
                approval.tool
            ))
        })?;
        let is_approved =
            connection.ask(tool, request.pointer(&approval.args).unwrap_or(&json!({}))).await;
        variables.set("approved", is_approved);
        variables.set("decision", if is_approved { "approve" } else { "reject" });
        variables.set("request", request);
        (url, body) = (approval.url.as_deref().unwrap_or(connection.url()), &approval.body);
    };
    let shown = || one_line(&json!(last.events).to_string(), 400);
    let answer = answer.ok_or_else(|| {
        connection.error(&format!(
            "gave a reply with nothing at `answer = \"{}\"`: {}",
            shape.answer,
            shown()
        ))
    })?;
    history.push(json!({"role": "assistant", "content": answer}));
    Ok(TurnOutcome::new(Execution::Completed, answer))
}
