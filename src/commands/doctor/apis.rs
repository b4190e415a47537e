//! Finds out which APIs an endpoint speaks, by asking for a few tokens in each.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;

use super::Checklist;
use crate::base::text::quoted_list;
use crate::conversation::{Message, Parameters, Request, Speaker};
use crate::evidence::recorder::Recorder;
use crate::evidence::{ExchangeId, Role};
use crate::model::common::http::{Body, HttpRequest};
use crate::model::common::masks::Masks;
use crate::model::dialect;
use crate::model::dialect::{Api, DIALECTS};
use crate::model::source::AnswerContext;
use crate::model::source::endpoint::Endpoint;
use crate::project::environment::EndpointSettings;
use crate::ui::REDACTOR;

/// `variables` are the names of the endpoint's URL, model and key.
pub async fn check(
    settings: &EndpointSettings,
    variables: [&'static str; 3],
    recorder: &Arc<Recorder>,
    timeout: Duration,
    checklist: &mut Checklist,
) {
    let masks = Masks::of_secrets(&REDACTOR);
    let context = AnswerContext {
        linter: None,
        exchange: ExchangeId::after(0),
        role: Role::Agent,
        recorder,
        masks: &masks,
        timeout,
        asks_for_usage: false,
        expects_tools: false,
    };
    let tries = DIALECTS
        .map(|api| tokio::time::timeout(timeout, speaks(api, settings, variables, &context)));
    let answers = DIALECTS.into_iter().zip(join_all(tries).await);
    let spoken: Vec<_> =
        answers.filter(|(_, answer)| *answer == Ok(true)).map(|(api, _)| api.name()).collect();
    // If it speaks none, the checks before this one have said why.
    let Some(first) = spoken.first() else { return };
    let (setting, url) = (variables[2].trim_end_matches("_KEY"), variables[0]);
    let found = format!("the endpoint at {url} speaks {}", quoted_list(spoken.iter().copied()));
    match settings.api {
        api if !spoken.contains(&api.unwrap_or(DIALECTS[0].name())) => {
            checklist.problem(&found, &format!("set {setting}={first}"))
        }
        None if spoken.len() < DIALECTS.len() => checklist
            .ok(&format!("{found}; with {setting}={first}, agents may speak any other API")),
        _ => checklist.ok(&found),
    }
}

async fn speaks(
    api: Api,
    settings: &EndpointSettings,
    variables: [&'static str; 3],
    context: &AnswerContext<'_>,
) -> bool {
    // Its own, since a refusal in one API must not stop the tries in the others.
    let stated = EndpointSettings { api: Some(api.name()), ..settings.clone() };
    let endpoint = Endpoint::new(stated, variables, Arc::clone(&REDACTOR), Arc::default());
    let request = Request {
        messages: vec![Message::of_text(Speaker::User, "Say hello.")],
        // The least that the responses API takes.
        parameters: Parameters { max_tokens: Some(16), ..Parameters::default() },
        ..Request::default()
    };
    let Ok(body) = api.write_request(&request, &settings.model) else { return false };
    let response = endpoint
        .send(&HttpRequest::post(&api.path_for(&settings.model, false), body), context)
        .await;
    let Ok(Body::Whole(whole)) = response.map(|it| it.body) else { return false };
    whole.json().is_some_and(|reply| dialect::read_reply(api, reply, 0).is_ok())
}
