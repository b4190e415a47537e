//! One trait for all that a registered function may return, so sync and async code register alike.

use std::fmt::Display;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::executor::LocalFuture;
use super::failure::Raised;
use super::turn::Answer;

/// What a registered function may return: a `Result<T, E>` whose error can be displayed, a bare
/// `()`, `bool`, `String`, [`Value`] or [`Answer`], or a future of any of these.
///
/// `Form` is inferred. The trait cannot be implemented outside this crate.
#[diagnostic::on_unimplemented(
    message = "a harness function cannot return `{Self}`",
    note = "return a `Result`, or a future of one; `agent_test::ok(value)` wraps a plain value"
)]
pub trait Returns<T, Form>: 'static {
    #[doc(hidden)]
    const IS_ASYNC: bool;
    #[doc(hidden)]
    fn resolve(self) -> LocalFuture<Result<T, Raised>>;
}

pub struct Ready;
pub struct Later<Form>(PhantomData<Form>);

impl<T: 'static, E: Display + 'static> Returns<T, Ready> for Result<T, E> {
    const IS_ASYNC: bool = false;
    fn resolve(self) -> LocalFuture<Result<T, Raised>> {
        Box::pin(std::future::ready(self.map_err(Raised::error)))
    }
}

macro_rules! returns_itself {
    ($($plain:ty),*) => {$(
        impl Returns<$plain, Ready> for $plain {
            const IS_ASYNC: bool = false;
            fn resolve(self) -> LocalFuture<Result<$plain, Raised>> {
                Box::pin(std::future::ready(Ok(self)))
            }
        }
    )*};
}
returns_itself!((), bool, String, Value, Answer);

impl<T, F> Returns<T, Later<Ready>> for F
where
    F: Future + 'static,
    F::Output: Returns<T, Ready>,
{
    const IS_ASYNC: bool = true;
    fn resolve(self) -> LocalFuture<Result<T, Raised>> {
        Box::pin(async move { self.await.resolve().await })
    }
}

pub type Work = LocalFuture<Result<Value, Raised>>;

/// A registered function with its types erased.
pub struct Handler<Input> {
    pub start: Arc<dyn Fn(Input) -> Work + Send + Sync>,
    /// Sync code that waits on the runner gets a thread, so the harness can serve it meanwhile.
    pub needs_thread: bool,
}

impl<Input> Clone for Handler<Input> {
    fn clone(&self) -> Self {
        Self { start: Arc::clone(&self.start), needs_thread: self.needs_thread }
    }
}

impl<Input> Handler<Input> {
    pub fn new<T, R, Form>(function: impl Fn(Input) -> R + Send + Sync + 'static) -> Self
    where
        R: Returns<T, Form>,
        T: Serialize,
    {
        Self::converting(function, |value| value)
    }

    pub fn converting<T, U, R, Form>(
        function: impl Fn(Input) -> R + Send + Sync + 'static,
        convert: impl Fn(T) -> U + Copy + Send + Sync + 'static,
    ) -> Self
    where
        R: Returns<T, Form>,
        U: Serialize,
    {
        Self {
            start: Arc::new(move |input| {
                let returned = function(input);
                Box::pin(async move { to_json(convert(returned.resolve().await?)) })
            }),
            needs_thread: !R::IS_ASYNC,
        }
    }
}

pub fn to_json(value: impl Serialize) -> Result<Value, Raised> {
    serde_json::to_value(value).map_err(|error| Raised::Unserializable(error.to_string()))
}
