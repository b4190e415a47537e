//! What a request's path asks for, in which API, and which path that is at an endpoint.

use serde_json::{Value, json};

use super::{Anthropic, Api, Chat, DIALECTS, Gemini};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Route {
    Turn,
    TokenCount,
}

/// Azure's clients put this, and often a deployment, in front of OpenAI's paths.
const AZURE: &str = "/openai";
const DEPLOYMENTS: &str = "/openai/deployments/";
/// What is posted to a path with one of these is no model turn, and so holds no tool call.
const NO_TURN: &str = "embeddings rerank moderations audio images videos files uploads vector_stores containers \
    conversations compact cancel input_tokens count_tokens tokenize detokenize countTokens embedContent \
    batchEmbedContents cachedContents";

/// A path without its query.
pub fn route_of(path: &str) -> &str {
    path.split('?').next().unwrap_or_default().trim_end_matches('/')
}

/// Such as `v1` and `v1beta`.
fn is_version(segment: &str) -> bool {
    segment.strip_prefix('v').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn without_version(path: &str) -> &str {
    match path.strip_prefix('/').and_then(|rest| rest.split_once('/')) {
        Some((first, _)) if is_version(first) => &path[first.len() + 1..],
        _ => path,
    }
}

/// Without what only says where the API is: its version, and Azure's prefix.
fn bare(route: &str) -> &str {
    let below_deployment =
        route.strip_prefix(DEPLOYMENTS).and_then(|rest| Some(&rest[rest.find('/')?..]));
    let below_azure = || route.strip_prefix(AZURE).filter(|rest| rest.starts_with('/'));
    without_version(below_deployment.or_else(below_azure).unwrap_or(route))
}

pub fn read(path: &str) -> Option<(Api, Route)> {
    let route = bare(route_of(path));
    DIALECTS.into_iter().find_map(|api| Some((api, api.route_to(route)?)))
}

/// The API in which `path` asks for a model's turn, if it does.
pub fn of_path(path: &str) -> Option<Api> {
    read(path).filter(|(_, purpose)| *purpose == Route::Turn).map(|(api, _)| api)
}

/// The API whose shapes the sender of a request can read, whatever it asks for.
pub fn of_client(path: &str, has_header: impl Fn(&str) -> bool) -> Api {
    match read(path) {
        Some((api, _)) => api,
        None if has_header("anthropic-version") => &Anthropic,
        None if has_header("x-goog-api-key") || path.starts_with("/v1beta/") => &Gemini,
        None => &Chat,
    }
}

/// The API and the id of the pending reply that a GET of `path` would fetch.
pub fn fetched_at(path: &str) -> Option<(Api, &str)> {
    let (turn_path, id) = route_of(path).rsplit_once('/')?;
    Some((of_path(turn_path)?, id))
}

pub fn holds_no_turn(path: &str) -> bool {
    route_of(path)
        .split(['/', ':'])
        .any(|segment| NO_TURN.split_whitespace().any(|it| it == segment))
}

/// The answer to a GET of `path`, if that asks which models there are.
pub fn write_models(api: Api, path: &str, model: &str) -> Option<Value> {
    match bare(route_of(path)) {
        "/models" => Some(api.write_models(model).1),
        route => route.starts_with("/models/").then(|| api.write_models(model).0),
    }
}

/// The answer to a POST that needs no model: a count of tokens, which is only a guess, or a new conversation.
pub fn answer_without_model(path: &str, body: &Value, exchange: usize) -> Option<Value> {
    const BYTES_PER_TOKEN: usize = 4;
    match read(path) {
        Some((api, Route::TokenCount)) => {
            Some(api.write_token_count(body.to_string().len().div_ceil(BYTES_PER_TOKEN)))
        }
        _ if bare(route_of(path)) == "/conversations" && body["items"][0].is_null() => Some(
            json!({"id": format!("conv_{exchange}"), "object": "conversation", "created_at": 0, "metadata": {}}),
        ),
        _ => None,
    }
}

pub(super) fn with_deployment(path: &str, model: &str) -> String {
    match path.strip_prefix(DEPLOYMENTS).and_then(|rest| rest.split_once('/')) {
        Some((_, rest)) => format!("{DEPLOYMENTS}{model}/{rest}"),
        None => path.to_owned(),
    }
}

/// The same for each model and version that a request may name.
pub fn normalised(path: &str) -> String {
    read(path)
        .map_or(path.to_owned(), |(api, _)| api.path_with_model(without_version(path), "«model»"))
}

/// What to put after a base URL whose own path is `base`, so that the two have one version between them.
/// `stated` is the API that the endpoint is known to speak.
pub fn below(base: &str, path: &str, stated: Option<Api>) -> String {
    let (base, of_path) = (base.trim_end_matches('/'), read(path).map(|(api, _)| api));
    let has_version = base.rsplit('/').next().is_some_and(is_version);
    let route = route_of(path);
    match of_path.or(stated).map(|api| api.version()) {
        Some(Some(_)) if has_version => without_version(path).to_owned(),
        Some(Some(version))
            if without_version(path) == path && (stated.is_some() || base.is_empty()) =>
        {
            format!("/{version}{path}")
        }
        // The agent takes the endpoint for Azure's, which it is not, or not in this form.
        Some(None) if route.starts_with(AZURE) && (has_version || base.contains(AZURE)) => {
            bare(route).to_owned()
        }
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_apis_paths_are_known_with_any_version_and_query() {
        for (path, name) in [
            ("/openai/deployments/prod/chat/completions?api-version=1", Some("chat")),
            ("/openai/v1/responses", Some("responses")),
            ("/v1/messages?beta=true", Some("anthropic")),
            ("/v1beta/models/a:b:streamGenerateContent?alt=sse", Some("gemini")),
            ("/messages/count_tokens", None),
            ("/threads/t/messages", None),
        ] {
            assert_eq!(of_path(path).map(|api| api.name()), name, "{path}");
        }
    }

    #[test]
    fn a_base_url_and_a_path_have_one_version_between_them() {
        let azure = "/openai/deployments/m/chat/completions?api-version=1";
        for (base, path, stated, sent) in [
            ("/v1", "/v1/messages?beta=true", None, "/messages?beta=true"),
            ("/", "/messages", None, "/v1/messages"),
            ("/proxy", "/messages", None, "/messages"),
            ("/proxy", "/messages", Some(&Anthropic as Api), "/v1/messages"),
            ("/", "/v1alpha/models/m:generateContent", None, "/v1alpha/models/m:generateContent"),
            ("/", "/models", Some(&Gemini), "/v1beta/models"),
            ("/", "/chat/completions", Some(&Chat), "/chat/completions"),
            ("/", azure, None, azure),
            ("/v1", azure, None, "/chat/completions"),
        ] {
            assert_eq!(below(base, path, stated), sent);
        }
    }
}
