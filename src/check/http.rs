//! Checks of the HTTP that tools have sent.

use serde_json::{Value, json};

use super::{
    Check, CheckContext, Class, Evaluation, Observation, Remark, Stage, Unevaluable, Verdict,
};
use crate::base::text::first_of;
use crate::case::request_pattern::{RequestPattern, Target, Wanted};
use crate::evidence::facts::{Facts, HttpExchange};
use crate::evidence::{Aspect, Dropped, Unused};

/// Of the requests that a failure lists.
const MOST_LISTED: usize = 10;

/// A request to a mocked API that gets no answer is as wrong as an entry that gets no request.
pub const MOCKS_FIT: Check = Check {
    name: "http_mocks",
    statement: "each entry of `mocks.http` answers a request, and each request to a mocked API has an entry",
    class: Class::Demand("http_mocks"),
    stage: Stage::SubjectsStopped,
    needs: &[],
    run: mocks_fit,
};

fn mocks_fit(context: &CheckContext<'_>) -> Verdict {
    let facts = context.facts;
    if !facts.unanswered_requests.is_empty() {
        let remark = Remark::comparing(
            "an entry for each request to a mocked API",
            first_of(facts.unanswered_requests.clone()),
        );
        return Verdict::unless([remark.at(context
            .case
            .mocks
            .http
            .first()
            .map_or(&context.case.place, |it| &it.place))]);
    }
    let has_stopped_early = facts.written_steps < context.case.steps.len();
    let unused =
        facts.unused_replies.iter().filter(|_| !has_stopped_early).find_map(|it| match it {
            Unused::Mocks { entries, location } => Some((entries, location)),
            _ => None,
        });
    match (unused, context.require_seen(Aspect::Http)) {
        (None, _) => Verdict::holds(),
        (Some(_), Err(gap)) => Verdict::Unknown(Remark::gap(format!(
            "an entry of `mocks.http` went unused, and {gap}"
        ))),
        (Some((entries, location)), Ok(())) => Verdict::unless([Remark {
            message: Some("these entries of `mocks.http` never answered a request".to_owned()),
            location: Some(location.clone()),
            ..Remark::comparing(json!([]), entries.clone())
        }]),
    }
}

fn in_view<'a>(context: &CheckContext<'a>) -> Result<Vec<&'a HttpExchange>, Unevaluable> {
    if !context.facts.visibility.has_http() {
        return Err(Unevaluable::NotStored("the HTTP requests"));
    }
    Ok(context.facts.http[context.since.http..]
        .iter()
        .filter(|it| context.counts(&it.moment))
        .collect())
}

/// An entry of `http` in a `property`.
pub fn describe(exchange: &HttpExchange, facts: &Facts) -> Value {
    let (sent, response) = (exchange.request.sent(), exchange.response.as_ref());
    let url = reqwest::Url::parse(&sent.url).ok();
    let query: Value = url.iter().flat_map(|it| it.query_pairs().into_owned()).collect();
    let tools: Vec<_> = facts.calls_open_at(exchange.moment.at).map(|it| &it.start.tool).collect();
    json!({
        "method": sent.method, "url": sent.url, "path": url.as_ref().map(|it| it.path()),
        "query": query, "service": exchange.request.service, "headers": sent.headers, "json": sent.body.json,
        "body": sent.body.as_text(), "status": response.and_then(|it| it.status),
        "dropped": response.and_then(|it| it.dropped), "tools": tools,
    })
}

pub fn variable(context: &CheckContext<'_>) -> Result<Value, Unevaluable> {
    let all = in_view(context)?;
    context.require_seen(Aspect::Http)?;
    require_whole(all.iter().copied())?;
    Ok(all.iter().map(|it| describe(it, context.facts)).collect())
}

pub fn require_whole<'a>(
    mut all: impl Iterator<Item = &'a HttpExchange>,
) -> Result<(), Unevaluable> {
    match all.any(|it| it.request.is_abridged && it.request.whole.is_none()) {
        true => Err(Unevaluable::NotStored("the credentials and long bodies of requests")),
        false => Ok(()),
    }
}

/// `is_forbidden` counts the requests that were dropped before they took effect, too.
fn count_of(all: &[&HttpExchange], pattern: &RequestPattern, is_forbidden: bool) -> usize {
    let counts = |it: &HttpExchange| {
        is_forbidden || it.response.as_ref().is_none_or(|it| it.dropped != Some(Dropped::Before))
    };
    all.iter().filter(|it| counts(it) && pattern.fits(it.request.sent())).count()
}

pub fn is_too_often(context: &CheckContext<'_>, wanted: Wanted, times: usize) -> bool {
    in_view(context)
        .ok()
        .zip(wanted.compile().ok())
        .is_some_and(|(all, it)| count_of(&all, &it, false) > times)
}

pub fn called(
    context: &CheckContext<'_>,
    negated: bool,
    wanted: &Wanted,
    times: Option<usize>,
) -> Evaluation {
    let (all, pattern) = (in_view(context)?, wanted.clone().compile()?);
    if pattern.reads_details() {
        require_whole(
            all.iter().copied().filter(|it| pattern.target.path_of(it.request.sent()).is_some()),
        )?;
    }
    let is_forbidden = times.map_or(negated, |it| it == 0 && !negated);
    let count = count_of(&all, &pattern, is_forbidden);
    // What was not seen can only add to the count.
    if times.map_or(count == 0, |times| count <= times) {
        context.require_seen(Aspect::Http)?;
    }
    let at_target: Vec<_> =
        all.iter().copied().filter(|it| pattern.target.fits(it.request.sent())).collect();
    let line = |it: &&HttpExchange| {
        let shown = &it.request.shown;
        let mut parts = vec![shown.method.clone(), shown.url.clone(), shown.body.as_text()];
        parts.extend(wanted.headers.iter().map(|(name, _)| {
            format!("[{name}: {}]", shown.headers.get(name).map_or("none", String::as_str))
        }));
        parts.extend(
            it.response
                .as_ref()
                .and_then(|it| it.dropped)
                .map(|it| format!("(dropped {it} it took effect)")),
        );
        parts.retain(|it| !it.is_empty());
        parts.join(" ")
    };
    let listed: Vec<_> = if at_target.is_empty() { &all } else { &at_target }
        .iter()
        .take(MOST_LISTED)
        .map(line)
        .collect();
    let observed = Observation::new(times.map_or(count > 0, |it| it == count), listed);
    let slip = match (count, at_target.is_empty()) {
        (0, true) => all.iter().find_map(|it| slip_in_the_url(it, &pattern.target)),
        (0, false) => at_target.iter().find_map(|it| pattern.slip_for(it.request.sent())),
        _ => None,
    };
    let doubt = slip.map(|(wanted, sent)| Unevaluable::NearRequest { wanted, sent });
    Ok(Observation { detail: times.map(|_| format!("{count} fit")), ..observed }.doubting(doubt))
}

/// A path with a typo, or the real host in the place of a service, would make a prohibition hold for ever.
fn slip_in_the_url(exchange: &HttpExchange, target: &Target) -> Option<(String, String)> {
    let words = |path: &str| -> Vec<String> {
        let is_a_prefix = |it: &&str| {
            ["", "api"].contains(it)
                || it.strip_prefix('v').is_some_and(|it| it.parse::<f32>().is_ok())
        };
        path.trim_end_matches(['/', 's'])
            .split('/')
            .skip_while(is_a_prefix)
            .map(str::to_lowercase)
            .collect()
    };
    let (sent, wanted) = (exchange.request.sent(), target.path.clone());
    match (target.path_of(sent), &exchange.request.service) {
        (Some(path), _) => {
            (path != wanted && words(&path) == words(&wanted)).then_some((wanted, path))
        }
        (None, Some(service)) if target.takes(&sent.method) && !target.is_on_loopback() => {
            let path = reqwest::Url::parse(&sent.url).ok()?.path().to_owned();
            (words(&path) == words(&wanted)).then(|| {
                (
                    format!("{wanted} at that host"),
                    format!("${{{{ services.{service}.url }}}}{path}"),
                )
            })
        }
        _ => None,
    }
}
