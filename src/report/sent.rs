//! What an attempt's models were sent, read back from its log.

use serde_json::Value;

use crate::conversation::{Request, Speaker, Tool};
use crate::evidence::log::Record;
use crate::evidence::{Event, ModelRequest, Role};
use crate::model::gateway::logged_requests::LoggedRequests;

pub struct Sent<'a> {
    /// Its place among the records.
    pub record: usize,
    pub logged: &'a ModelRequest,
    /// `Err` holds the body of one that asks for no turn, or is in an API that is not read.
    pub request: Result<Request, Value>,
}

pub fn requests(records: &[Record]) -> impl Iterator<Item = Sent<'_>> {
    let mut log = LoggedRequests::default();
    records.iter().enumerate().filter_map(move |(record, it)| {
        let Event::ModelRequest(logged) = &it.event else { return None };
        let (body, api) = log.read(logged);
        let request = api.and_then(|api| {
            let mut request = api.read_request(body).ok()?;
            api.read_path(&logged.path, &mut request);
            Some(request)
        });
        Some(Sent { record, logged, request: request.ok_or_else(|| body.clone()) })
    })
}

/// The system prompt that a request opens with, and how many of its messages that takes.
/// A later system message belongs to the conversation.
pub fn opening(request: &Request) -> (String, usize) {
    let leading = request.messages.iter().take_while(|it| it.speaker == Speaker::System);
    let texts: Vec<_> = leading.map(|it| it.text_in_paragraphs()).collect();
    let length = texts.len();
    (request.instructions.iter().cloned().chain(texts).collect::<Vec<_>>().join("\n\n"), length)
}

/// A system prompt or a list of tools that the agent's model had not been given before.
pub struct Briefing<'a> {
    pub record: usize,
    pub logged: &'a ModelRequest,
    pub system_prompt: Option<String>,
    pub tools: Option<Vec<Tool>>,
}

pub fn briefings(records: &[Record]) -> Vec<Briefing<'_>> {
    let mut briefings = Vec::<Briefing<'_>>::new();
    for Sent { record, logged, request } in requests(records) {
        let Some(request) = request.ok().filter(|_| logged.role == Role::Agent) else { continue };
        let system_prompt = Some(opening(&request).0).filter(|prompt| {
            !prompt.is_empty()
                && briefings.iter().all(|it| it.system_prompt.as_ref() != Some(prompt))
        });
        let tools = Some(request.tools).filter(|tools| {
            !tools.is_empty() && briefings.iter().all(|it| it.tools.as_ref() != Some(tools))
        });
        if system_prompt.is_some() || tools.is_some() {
            briefings.push(Briefing { record, logged, system_prompt, tools });
        }
    }
    briefings
}
