//! The numbers by which events refer to each other. Each kind counts from 1 within its attempt.

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub struct $name(std::num::NonZeroUsize);

        #[allow(dead_code, reason = "not every kind is shown by its number")]
        impl $name {
            /// The one that has `count` before it.
            pub fn after(count: usize) -> Self {
                Self(std::num::NonZeroUsize::MIN.saturating_add(count))
            }

            pub fn number(self) -> usize {
                self.0.get()
            }

            /// Its place in a list of its kind.
            pub fn index(self) -> usize {
                self.0.get() - 1
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    StepId,
    CallId,
    ApprovalId,
    /// A program that a subject has started.
    ProcessId,
    /// An HTTP request of a tool.
 RequestId,
 /// A request to a model, with its reply.
    ExchangeId,
    /// A conversation with a model: a request, and those that go on from it.
    ThreadId
}
