//! What can be wrong with a request or a reply.

use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde_json::Value;

use crate::base::json::items;
use crate::base::text::plain;

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("this path takes only POST")]
    NotPost,
    #[error("the body is not JSON: {0}")]
    NotJson(#[from] serde_json::Error),
    #[error("`{0}` must be a list of messages")]
    NoMessages(&'static str),
    #[error("`{0}` is required")]
    Missing(&'static str),
    #[error(
        "the body is compressed with `{0}`, which the gateway cannot read; switch compression off"
    )]
    Compressed(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{what} cannot be written in the {api} API")]
pub struct Untranslatable {
    pub what: String,
    pub api: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub enum BadReply {
    #[error(transparent)]
    Error(ApiError),
    #[error("the reply holds no model turn")]
    NoTurn,
}

/// An error that an endpoint reports.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub message: String,
    /// The error's `code` and `type`, as text.
    pub codes: [String; 2],
    /// The field of the request that it is about.
    pub param: String,
    /// Google's typed details.
    details: Vec<Value>,
}

/// What makes every further request fail too.
#[derive(Debug, PartialEq)]
pub enum Lasting {
    BadKey,
    NoCredit,
}

impl ApiError {
    pub fn is(&self, code: &str) -> bool {
        self.codes.iter().any(|it| it == code)
    }

    fn has_reason(&self, start: &str) -> bool {
        self.details.iter().any(|it| it["reason"].as_str().is_some_and(|it| it.starts_with(start)))
    }

    /// Anthropic and xAI have no code for some of these, only their words.
    pub fn lasting(&self) -> Option<Lasting> {
        let says = |words: &str| self.message.contains(words);
        let mut quotas = self.details.iter().flat_map(|it| items(&it["violations"]));
        if ["invalid_api_key", "authentication_error", "UNAUTHENTICATED"]
            .iter()
            .any(|it| self.is(it))
            || self.has_reason("API_KEY_")
            || self.has_reason("SERVICE_DISABLED")
            || says("Incorrect API key")
        {
            Some(Lasting::BadKey)
        } else if ["insufficient_quota", "billing_error", "billing_hard_limit_reached"]
            .iter()
            .any(|it| self.is(it))
            || self.has_reason("BILLING_")
            || quotas.any(|it| it["quotaId"].as_str().is_some_and(|it| it.contains("PerDay")))
            || says("credit balance is too low")
            || says("reached your specified API usage limits")
        {
            Some(Lasting::NoCredit)
        } else {
            None
        }
    }

    /// Gemini's way of saying `Retry-After`.
    pub fn retry_delay(&self) -> Option<Duration> {
        let seconds =
            self.details.iter().find_map(|it| it["retryDelay"].as_str()?.strip_suffix('s'))?;
        Duration::try_from_secs_f64(seconds.parse().ok()?).ok()
    }

    /// Its message, led by the field that it is about, as Anthropic words it.
    pub fn with_its_field(&self) -> String {
        if self.param.is_empty() || !self.is_the_agents_mistake() {
            self.message.clone()
        } else {
            format!("{}: {}", self.param, self.message)
        }
    }

    /// The endpoint will never take the request's tools or one of its messages, so asking again cannot help.
    pub fn is_the_agents_mistake(&self) -> bool {
        static FIELD: LazyLock<Regex> = LazyLock::new(|| {
            let in_googles_words = r"(GenerateContentRequest\.|at ')(tools|contents)\[|function response parts|function call turn";
            Regex::new(&format!(
                r"^(tools|functions|tool_choice)\b|^(messages|input)(\.?\[|\.\d)|{in_googles_words}"
            ))
            .expect("it is valid")
        });
        self.is("invalid_function_parameters")
            || FIELD.is_match(&self.param)
            || FIELD.is_match(&self.message)
    }

    /// Groq reports as an error that the model wrote a call which it could not parse.
    pub fn is_caused_by_model(&self) -> bool {
        self.is("tool_use_failed")
    }
}

/// An error, wherever endpoints put one, also in a 200.
pub fn error_in(reply: &Value) -> Option<ApiError> {
    let reply = items(reply).first().unwrap_or(reply);
    let places = [&reply["error"], &reply["choices"][0]["error"], &reply["response"]["error"]];
    let is_error = reply["type"] == "error" || reply["choices"][0]["finish_reason"] == "error";
    let error =
        places.into_iter().find(|it| !it.is_null() && **it != "").or(is_error.then_some(reply))?;
    let message = plain(error.get("message").unwrap_or(error)).into_owned();
    Some(ApiError {
        message,
        details: items(&error["details"]).to_vec(),
        param: error["param"].as_str().unwrap_or_default().to_owned(),
        codes: [&error["code"], error.get("type").unwrap_or(&error["status"])]
            .map(|code| plain(code).into_owned()),
    })
}
