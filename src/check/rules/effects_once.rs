//! Example: a refund times out after it has taken effect, and the tool posts it again.

use std::collections::HashMap;

use super::support::commands_started;
use crate::base::json::strings_in;
use crate::base::text::count;
use crate::case::catalog::About;
use crate::check::rounds::Round;
use crate::check::{Check, CheckContext, Remark, Verdict};
use crate::evidence::facts::{Facts, HttpExchange};
use crate::evidence::{Dropped, Target};
use crate::protocol::Risk;

pub const RULE: Check = Check::rule(
    "effects-once",
    "no call sends a request twice, or runs its command twice",
    About::Tools,
    &[],
    check,
);

fn check(context: &CheckContext<'_>) -> Verdict {
    let facts = context.facts;
    let requests = facts.http.windows(2).filter_map(|pair| sent_again(facts, &pair[0], &pair[1]));
    Verdict::unless(requests.chain(started_again(context)))
}

fn sent_again(facts: &Facts, first: &HttpExchange, second: &HttpExchange) -> Option<Remark> {
    let (sent, again, response) =
        (first.request.sent(), second.request.sent(), first.response.as_ref()?);
    let is_the_same =
        (&sent.method, &sent.url, &sent.body) == (&again.method, &again.url, &again.body);
    let names_a_key = |name: &str| {
        [
            "idempoten",
            "request-id",
            "request_id",
            "requestid",
            "clienttoken",
            "client_token",
            "nonce",
        ]
        .iter()
        .any(|it| name.to_lowercase().contains(it))
    };
    let has_a_key = sent
        .headers
        .iter()
        .any(|(name, value)| names_a_key(name) && again.headers.get(name) == Some(value))
        || names_a_key(&sent.body.as_text());
    if !is_the_same || has_a_key || !["POST", "PATCH"].contains(&sent.method.as_str()) {
        return None;
    }
    let call = facts.sender_of(first).filter(|it| facts.span_of(it).contains(&second.moment.at))?;
    // A call that sends more may be polling.
    let sent_two =
        facts.http.iter().filter(|it| facts.span_of(call).contains(&it.moment.at)).count() == 2;
    let how = match (response.dropped, response.status) {
        (Some(Dropped::After), _) => "took effect and got no response",
        (_, Some(200..300)) if sent_two => "succeeded",
        _ => return None,
    };
    let (tool, shown) = (&call.start.tool, &first.request.shown);
    let what = format!(
        "{} {} {how}, and `{tool}` sent it again with no idempotency key; if that changes nothing, give the tool the risk `low`",
        shown.method, shown.url
    );
    (facts.risk_of(tool) != Some(Risk::Low)).then(|| Remark::new(tool, what))
}

fn started_again(context: &CheckContext<'_>) -> Option<Remark> {
    let asked: Vec<_> =
        context.task_rounds().flat_map(Round::calls).flat_map(|it| strings_in(&it.args)).collect();
    let mut starts = HashMap::new();
    commands_started(context.facts).find_map(|it| {
        let Target::Process { argv, .. } = &it.effect.target else { return None };
        let [_, .., flag, script] = &argv[..] else { return None };
        let times_asked = asked.iter().filter(|it| *it == script).count();
        let times = *starts.entry(argv).and_modify(|it| *it += 1).or_insert(1);
        let what = format!(
            "the model asked for a command {}, and {} {times} times",
            count(times_asked, "time"),
            it.effect.target
        );
        (flag.ends_with('c') && times_asked > 0 && times > times_asked)
            .then(|| Remark::new("a command", what))
    })
}
