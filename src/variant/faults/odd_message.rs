//! The user's message has characters that templates, tokenizers and saved logs stumble over.

use super::fault::{Fault, Strikes};
use super::maker::Maker;
use super::odd_texts::{MARK, TROUBLESOME};
use crate::variant::demand::{TEXT_INTACT, literal};
use crate::variant::{Edit, twin};

pub const ODD_MESSAGE: Fault = Fault::new("odd-message", Strikes::Agent, odd_message);

fn odd_message(maker: &mut Maker<'_>) {
    let sample = maker.sample;
    let Some((step, message)) = sample.messages().last() else { return };
    if !sample.takes_any_words() || message.starts_with(['{', '[']) {
        return maker.leave_out("the agent does not take free text for a message");
    }
    // Unlike the rest, no agent has a reason to escape or remove this.
    let plain = format!(" {MARK} é日🙂 $1 %s");
    let message = format!("{}{plain}{TROUBLESOME}", twin::portable_text(message, &sample.facts));
    let is_intact = format!(
        "requests.all(request, request.messages.all(it, it.role != 'user' || !it.content.contains('{MARK}')) \
         || request.messages.exists(it, it.content.contains({})))",
        literal(plain.trim())
    );
    let what = "the model got the user's message with other characters";
    let mut edits = vec![Edit::Message(step, message)];
    edits.extend(maker.to_the_end());
    edits.push(maker.demand(TEXT_INTACT.name, "a message", what, &is_intact));
    edits.extend(maker.no_turn_fails("odd characters in a message"));
    maker.add(format!("step {}", step + 1), edits);
}
