//! The variables that lead Anthropic's and Google's clients to the gateway.

use crate::project::environment::{Environment, LIVE};
use crate::project::settings::Program;
use crate::source::variables::{Variables, named_in};

/// Each provider's URL variable, and its key variables. The first of those gets the attempt's key.
const PROVIDERS: [(&str, [&str; 2]); 2] = [
    ("ANTHROPIC_BASE_URL", ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"]),
    ("GOOGLE_GEMINI_BASE_URL", ["GEMINI_API_KEY", "GOOGLE_API_KEY"]),
];

/// Leaves out a provider whose real key the program is given: that key would not open the gateway.
pub fn name_the_gateway(
    variables: &mut Variables,
    program: &Program,
    env: &Environment,
    origin: &str,
    key: &str,
) {
    let names = |template: &str, variable: &str| {
        named_in(template).any(|path| path.strip_prefix("env.") == Some(variable))
    };
    let is_attempts_key =
        |template: &str| ["OPENAI_API_KEY", LIVE[2]].iter().any(|it| names(template, it));
    for (url_name, key_names) in PROVIDERS {
        let has_real_key = |name: &&str| {
            let mut templates =
                program.args.iter().chain(program.env.iter().map(|(_, value)| value));
            let is_set = |(given_as, value): &(String, String)| {
                given_as == name && !is_attempts_key(value) && !names(value, name)
            };
            variables.own_env().contains_key(*name)
                || program.env.iter().any(is_set)
                || env.get(name).is_some() && templates.any(|template| names(template, name))
        };
        if !key_names.iter().any(has_real_key) && !variables.own_env().contains_key(url_name) {
            variables.set_env(url_name, origin);
            variables.set_env(key_names[0], key);
        }
    }
}
