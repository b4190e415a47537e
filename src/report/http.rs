//! The HTTP that tools have sent, told for people.

use crate::base::text::{count, quoted_list};
use crate::evidence::facts::{Facts, HttpExchange};
use crate::evidence::{Answerer, Content};

/// As in "201 from a mock".
pub fn outcome(exchange: &HttpExchange) -> String {
    let Some(response) = &exchange.response else { return "no response".to_owned() };
    let by = match response.answered_by {
        Answerer::Nobody => return "blocked".to_owned(),
        Answerer::Mock => "a mock".to_owned(),
        other => format!("the {other}"),
    };
    match (response.status, response.dropped, &response.error) {
        (Some(status), ..) => format!("{status} from {by}"),
        (_, Some(when), _) => format!("dropped {when} it took effect"),
        (.., Some(error)) => format!("no response: {error}"),
        _ => "the client gave up".to_owned(),
    }
}

pub fn body(content: &Content) -> String {
    Some(content.as_text())
        .filter(|it| !it.is_empty() || content.bytes == 0)
        .unwrap_or_else(|| count(content.bytes, "byte"))
}

/// The tools of the calls that were open.
pub fn candidates(exchange: &HttpExchange, facts: &Facts) -> String {
    quoted_list(facts.calls_open_at(exchange.moment.at).map(|it| it.start.tool.as_str()))
}
