//! What an attempt's models were sent, read back from its log.

use crate::conversation::{Request, Speaker, Tool};
use crate::evidence::log::Record;
use crate::evidence::{Event, ModelRequest, Role};
use crate::model::gateway::logged_requests::{LoggedRequests, TypedRequest};

/// Each with its place among the records.
pub fn requests(records: &[Record]) -> impl Iterator<Item = (usize, &ModelRequest)> {
    records.iter().enumerate().filter_map(|(record, it)| match &it.event {
        Event::ModelRequest(logged) => Some((record, &**logged)),
        _ => None,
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
    let (mut briefings, mut log) = (Vec::<Briefing<'_>>::new(), LoggedRequests::default());
    for (record, logged) in requests(records) {
        let typed = log.read_typed(logged).ok().filter(|_| logged.role == Role::Agent);
        let Some(TypedRequest { request, .. }) = typed else { continue };
        let system_prompt = Some(opening(request).0).filter(|prompt| {
            !prompt.is_empty()
                && briefings.iter().all(|it| it.system_prompt.as_ref() != Some(prompt))
        });
        let tools = Some(&request.tools).filter(|tools| {
            !tools.is_empty() && briefings.iter().all(|it| it.tools.as_ref() != Some(tools))
        });
        let tools = tools.cloned();
        if system_prompt.is_some() || tools.is_some() {
            briefings.push(Briefing { record, logged, system_prompt, tools });
        }
    }
    briefings
}
