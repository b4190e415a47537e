//! Masks the credentials in text from production, where one is known only by its shape or by the words before it.

use std::cell::RefCell;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use crate::base::json::each_string;
use crate::base::redact::{MASK, MIN_SECRET_CHARS, Redactor};
use crate::base::text::plain;
use crate::service::masking::{Masking, is_secret, pattern};
use crate::ui;

/// So that a text of nothing but labels is not read to its end for each.
const LONGEST_VALUE: usize = 4096;

static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    let prefixed = r"\b(?:sk[-_]|[rp]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|AIza|AKIA|ASIA)[\w-]{16,}";
    let jwt = r"\beyJ[\w-]+\.eyJ[\w-]+\.[\w-]+";
    let pem = r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|$)";
    pattern(&[prefixed, jwt, pem].join("|"))
});

/// What stands before a value. The first group that matches names it.
static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    let flag = r"--([a-z][\w-]{0,60}) +";
    let named = r#"\b([a-z][\w.-]{0,60}(?: key)?)["']?(?:\s*[:=]\s*| is )"#;
    let unnamed = r#"\bbearer |(?:\s-u|--user)[ =]["']?[^\s:]+:"#;
    pattern(&format!("(?i){unnamed}|{flag}|{named}"))
});

static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    let scheme = "(?i:bearer |basic |token )?";
    pattern(&format!(
        r#"^(?:"{scheme}([^"\n]+)"|'{scheme}([^'\n]+)'|["']?{scheme}([^\s"',;&<>]*[^\s"',;&<>.]))"#
    ))
});

/// What is known to be a secret in one place is masked in all.
pub fn mask(keys: &mut Value) {
    let mut masking = Masking::default();
    masking.data(keys);
    mask_named_values(keys, &mut masking);
    let masking = RefCell::new(masking);
    each_string(keys, &|text| prose(text, &mut masking.borrow_mut()));
    let found = Redactor::default();
    for secret in &masking.into_inner().found {
        found.add(secret);
    }
    found.value(keys);
    ui::REDACTOR.value(keys);
}

/// A password that is a number, and the `value` of `{name, value}`.
fn mask_named_values(value: &mut Value, masking: &mut Masking) {
    match value {
        Value::Array(items) => {
            for item in items {
                mask_named_values(item, masking);
            }
        }
        Value::Object(fields) => {
            let name = ["name", "key"].into_iter().find_map(|it| fields.get(it)?.as_str());
            let name = name.unwrap_or_default().to_owned();
            for (key, field) in fields {
                let is_named_beside = key == "value" && field.is_string();
                if (is_named_beside || field.is_number())
                    && is_secret(if key == "value" { &name } else { key }, &plain(field))
                {
                    *field = masking.take(&plain(field)).into();
                }
                mask_named_values(field, masking);
            }
        }
        _ => {}
    }
}

fn prose(text: &str, masking: &mut Masking) -> String {
    let text = masking.text(text);
    let text = SHAPE.replace_all(&text, |it: &Captures<'_>| masking.take(&it[0]));
    let (mut masked, mut copied) = (String::new(), 0);
    for label in LABEL.captures_iter(&text) {
        let start = label.get_match().end();
        let rest = &text[start..text.floor_char_boundary(start + LONGEST_VALUE)];
        let Some(value) = VALUE.captures(rest).and_then(|it| it.iter().skip(1).flatten().next())
        else {
            continue;
        };
        let name = label.iter().skip(1).flatten().next().map_or("token", |it| it.as_str());
        // As in "the token is wrong".
        let is_a_word = value.len() < MIN_SECRET_CHARS
            && value.as_str().chars().all(char::is_alphabetic)
            && !label[0].contains(['=', '-']);
        if start + value.start() >= copied
            && is_secret(name, value.as_str())
            && !is_a_word
            && !value.as_str().contains(MASK)
        {
            masked += &text[copied..start + value.start()];
            masked += &masking.take(value.as_str());
            copied = start + value.end();
        }
    }
    masked + &text[copied..]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_credential_is_masked_after_any_label_and_the_other_words_stay() {
        for text in [
            "env:\n  DB_PASSWORD: «S3cr3t»\n  HOME: /root",
            "Error: API_KEY=«S3cr3t», retrying",
            "Authorization: Token «S3cr3t»",
            "curl -H 'Authorization: Bearer «S3cr3t»' -u admin:«letmein» https://a.test",
            "mysql --password «letmein» --port 3306",
            "DB_PASSWORD=\"«ab;cd ef»\" make",
            "«-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nabc\n-----END RSA PRIVATE KEY-----» and more",
            "The token is wrong. Note: the password is «hunter2».",
        ] {
            let mut value = json!(text.replace(['«', '»'], ""));
            mask(&mut value);
            assert_eq!(value, *pattern("«[^»]*»").replace_all(text, MASK));
        }
    }

    #[test]
    fn a_number_and_a_value_beside_its_name_are_masked_too() {
        let mut value = json!({"password": 4711, "max_tokens": 5, "headers": [{"name": "X-Api-Key", "value": "abc"}, {"name": "Accept", "value": "json"}]});
        mask(&mut value);
        assert_eq!(
            value,
            json!({"password": MASK, "max_tokens": 5, "headers": [{"name": "X-Api-Key", "value": MASK}, {"name": "Accept", "value": "json"}]})
        );
    }
}
