//! Which cases a command is about.

use super::Case;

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
    }
}
