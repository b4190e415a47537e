//! Which cases a command is about.

use super::Case;
use crate::base::text::suggest;
use crate::source::Problem;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct Filter {
    /// Only cases whose id or file path holds one of these texts
    #[arg(value_name = "FILTER")]
    pub texts: Vec<String>,
    /// Filters and --skip must equal the whole id or path
    #[arg(long)]
    pub exact: bool,
    /// Leave out cases whose id or file path holds this text
    #[arg(long, value_name = "FILTER")]
    pub skip: Vec<String>,
    /// Only cases that have one of these tags
    #[arg(long, value_name = "TAG")]
    pub tag: Vec<String>,
    /// Of the cases that use this key of the matrix, only the variants with this value
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub matrix: Vec<(String, String)>,
}

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as prompt=v1")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl Filter {
    pub fn fits(&self, text: &str, case: &Case) -> bool {
        let text = text.strip_prefix("./").unwrap_or(text);
        [&case.id, &case.place.file.name]
            .into_iter()
            .chain(case.row.as_ref().map(|row| &row.dataset.id))
            .any(|name| if self.exact { name == text } else { name.contains(text) })
    }

    pub fn selects(&self, case: &Case) -> bool {
        let fits = |text: &String| self.fits(text, case);
        (self.texts.is_empty() || self.texts.iter().any(fits))
            && (self.tag.is_empty() || self.tag.iter().any(|tag| case.tags.contains(tag)))
            && !self.skip.iter().any(fits)
            && case.matrix.name.0.iter().all(|(key, value)| self.allows(key, value))
    }

    fn allows(&self, key: &str, value: &str) -> bool {
        let mut wanted = self.matrix.iter().filter(|it| it.0 == key).peekable();
        wanted.peek().is_none() || wanted.any(|it| it.1 == value)
    }

    /// A misspelt value would leave out every variant, and the other cases would pass.
    pub fn require_known_variants<'a>(
        &self,
        cases: impl Iterator<Item = &'a Arc<Case>>,
    ) -> Result<(), Problem> {
        if self.matrix.is_empty() {
            return Ok(());
        }
        let known: BTreeSet<_> = cases.flat_map(|it| it.matrix.name.pairs()).collect();
        let mut wanted = self.matrix.iter().map(|(key, value)| format!("{key}={value}"));
        match wanted.find(|it| !known.contains(it)) {
            Some(pair) => Err(Problem::new(format!("no case has a variant with `{pair}`"))
                .help(suggest(&pair, known.iter().map(String::as_str)))),
            None => Ok(()),
        }
    }
}
