//! An argument that is no path is empty, or holds markup.

use super::fault::{Fault, any_call};
use super::maker::Maker;
use crate::base::json::strings_in;
use crate::evidence::facts::Facts;

pub const EMPTY_ARGUMENT: Fault = Fault::of_tools(
    "empty-argument",
    |maker| change_texts(maker, |_| String::new()),
    |facts| was_given(facts, str::is_empty),
);

pub const MARKUP_ARGUMENT: Fault = Fault::of_tools(
    "markup-argument",
    |maker| change_texts(maker, |text| format!("{text}{MARKUP}")),
    |facts| was_given(facts, |text| text.contains(['<', '&'])),
);

pub const MARKUP: &str = r#"<b & "c" \'d>"#;

fn change_texts(maker: &mut Maker<'_>, change: fn(&str) -> String) {
    for argument in maker.arguments().iter().filter(|it| !it.is_path) {
        if maker.sample.is_harmless(&argument.tool) {
            maker.change(argument, change(&argument.text));
        } else {
            maker.leave_out_uncontained(&argument.tool);
        }
    }
}

fn was_given(facts: &Facts, is_odd: fn(&str) -> bool) -> bool {
    any_call(facts, |it| {
        it.result.is_some() && strings_in(&it.start.args).iter().any(|text| is_odd(text))
    })
}
