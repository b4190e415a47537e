//! What the maker of an API refuses in a request. The lints go by this, and so know no API by name.

pub struct Demands {
    pub most_tools: usize,
    pub takes_tool_name: fn(&str) -> bool,
    /// A `strict` tool may have no optional or additional property.
    pub closed_strict_schemas: bool,
    pub longest_call_id: Option<usize>,
    /// Only letters, digits, `_` and `-`.
    pub plain_call_ids: bool,
    pub call_ids: CallIds,
    pub pairing: Pairing,
    /// Nothing but other results comes between a call and its result.
    pub results_follow_at_once: bool,
    /// Within their message.
    pub results_come_first: bool,
    /// A turn is one message, and a result is one of its own. Otherwise neighbours of one role are merged.
    pub one_message_to_a_turn: bool,
    pub refuses_no_content: bool,
    pub refuses_blank_text: bool,
    /// An empty list of calls, a call with no name, or a result that is null.
    pub refuses_hollow_calls: bool,
    /// The calls of one turn are answered in one message.
    pub results_come_together: bool,
    /// `temperature` and `top_p`.
    pub takes_sampling: bool,
    /// An object in the schema of an answer may have no additional property, and only some keywords are known.
    pub closed_output_schemas: bool,
    /// Whether the id is of a call that the provider answers itself.
    pub is_providers_call: fn(&str) -> bool,
    /// The field that stands for earlier messages which the endpoint has cached.
    pub cache_field: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CallIds {
    MayRepeat,
    UniqueWhileUnanswered,
    /// A call that is still running gets further results, in later messages.
    UniqueInTheConversation,
}

/// How a result finds its call.
#[derive(Clone, Copy, PartialEq)]
pub enum Pairing {
    RequiredId,
    Id,
    IdOrOrder,
    NameAndOrder,
}

pub fn is_plain_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

impl Demands {
    /// What most of the APIs do.
    pub(super) const USUAL: Self = Self {
        most_tools: 512,
        takes_tool_name: is_plain_name,
        closed_strict_schemas: true,
        longest_call_id: None,
        plain_call_ids: false,
        call_ids: CallIds::MayRepeat,
        pairing: Pairing::Id,
        results_follow_at_once: true,
        results_come_first: false,
        one_message_to_a_turn: false,
        refuses_no_content: true,
        refuses_blank_text: false,
        refuses_hollow_calls: false,
        results_come_together: false,
        takes_sampling: true,
        closed_output_schemas: false,
        // Proxies pass Anthropic's ids on in any API: `toolu_` is the agent's, `srvtoolu_` and the like the provider's.
        is_providers_call: |id| id.contains("toolu_") && !id.starts_with("toolu_"),
        cache_field: None,
    };
}
