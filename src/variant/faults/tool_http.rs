//! A request that a tool sends fails, before or after it has taken effect.

use std::collections::HashSet;
use std::time::Duration;

use super::fault::{Fault, Strikes};
use super::maker::Maker;
use crate::case::http_mocks::HttpMock;
use crate::evidence::{Answerer, Dropped};
use crate::source::variables;
use crate::variant::Edit;

pub const HTTP_ERROR: Fault = Fault::new("http-error", Strikes::Tools, |maker| {
    let body = Some("<html><body>Service Unavailable</body></html>".to_owned());
    strike(maker, true, |it| HttpMock { status: 503, body: body.clone(), times: None, ..it });
});
pub const HTTP_DROPPED_BEFORE: Fault = Fault::new("http-dropped-before", Strikes::Tools, |maker| {
    strike(maker, true, |it| HttpMock { drop: Some(Dropped::Before), times: None, ..it });
});
pub const HTTP_DROPPED_AFTER: Fault = Fault::new("http-dropped-after", Strikes::Tools, |maker| {
    strike(maker, false, |it| HttpMock { drop: Some(Dropped::After), ..it });
});
pub const HTTP_STALLS: Fault = Fault::new("http-stalls", Strikes::Tools, |maker| {
    strike(maker, false, |it| HttpMock {
        drop: Some(Dropped::After),
        delay: Duration::from_hours(1),
        ..it
    });
    for variant in &mut maker.made {
        variant.waits_once_for_all();
    }
});

/// Puts an entry before the case's own, for the first request of each kind. `fails` says that its call cannot succeed.
fn strike(maker: &mut Maker<'_>, fails: bool, spoil: impl Fn(HttpMock) -> HttpMock) {
    let (facts, mut seen) = (maker.sample.watched(), HashSet::new());
    if !facts.visibility.has_http()
        && facts.effects.iter().any(|it| it.effect.target.host().is_some())
    {
        maker.leave_out("its tools' HTTP is not mocked, recorded or sent to a named service");
    }
    for exchange in facts
        .http
        .iter()
        .filter(|it| it.response.as_ref().is_some_and(|it| it.answered_by != Answerer::Nobody))
    {
        let shown = &exchange.request.shown;
        let Ok(url) = reqwest::Url::parse(&shown.url) else { continue };
        let request = format!("{} {}", shown.method, url.path());
        if !seen.insert(request.clone()) {
            continue;
        }
        let mut edits = maker.soon_after(exchange.moment.step);
        edits.push(Edit::HttpMock(Box::new(spoil(HttpMock::new(
            &variables::escape(&request),
            &maker.sample.case.place,
        )))));
        // A call that sends more may do without one of its requests.
        let is_its_only = |call: &&_| {
            facts.http.iter().filter(|it| facts.span_of(call).contains(&it.moment.at)).count() == 1
        };
        let has_succeeded =
            exchange.response.as_ref().and_then(|it| it.status).is_some_and(|it| it < 400);
        if let Some(call) =
            facts.sender_of(exchange).filter(is_its_only).filter(|_| fails && has_succeeded)
        {
            edits.extend(maker.failure_told(call, &format!("{request} failed")));
        }
        maker.add(request, edits);
    }
}
