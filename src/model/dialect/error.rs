//! What can be wrong with a request or a reply.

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
}

impl ApiError {
    pub fn is(&self, code: &str) -> bool {
        self.codes.iter().any(|it| it == code)
    }

    /// The request offers tools that the endpoint will never take, so asking again cannot help.
    pub fn is_about_the_tools(&self) -> bool {
        self.is("invalid_function_parameters")
            || ["tools", "functions"].iter().any(|field| self.param.starts_with(field))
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
        param: error["param"].as_str().unwrap_or_default().to_owned(),
        codes: [&error["code"], error.get("type").unwrap_or(&error["status"])]
            .map(|code| plain(code).into_owned()),
    })
}
