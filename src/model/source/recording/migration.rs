//! Earlier releases put all of a rubric's criteria to the judge at once. That one verdict answers for each of them.

use serde_json::{Value, json};

use super::Recorded;
use crate::base::json::{each_string, items, strings_in};
use crate::base::text::plain;
use crate::conversation::Usage;
use crate::evidence::Role;
use crate::model::common::shared::Parts;
use crate::model::dialect;

/// What the judge was shown, if `text` is that and has several criteria.
fn shown_in(text: &str) -> Option<Value> {
    serde_json::from_str::<Value>(text).ok().filter(|it| items(&it["criteria"]).len() > 1)
}

pub fn one_for_each_criterion(exchange: Recorded) -> Vec<Recorded> {
    if exchange.role != Role::Judge {
        return vec![exchange];
    }
    let whole = exchange.request.whole();
    let Some(shown) = strings_in(&whole).iter().find_map(|it| shown_in(it)) else {
        return vec![exchange];
    };
    let for_criterion = |(index, criterion): (usize, &Value)| {
        let (mut request, mut data) = (whole.clone(), shown.clone());
        data["criteria"] = json!([criterion]);
        each_string(&mut request, &|text| {
            shown_in(text).map_or(text.to_owned(), |_| data.to_string())
        });
        Recorded {
            request: Parts::default().split(request, dialect::of_path(&exchange.path)),
            question: exchange.question.as_ref().map(|_| plain(criterion).into_owned()),
            // It was paid for once.
            usage: if index == 0 { exchange.usage } else { Some(Usage::default()) },
            ..exchange.clone()
        }
    };
    items(&shown["criteria"]).iter().enumerate().map(for_criterion).collect()
}
