//! The HTML around the data: a template, with the style and the scripts compiled in.

use std::borrow::Cow;
use std::io;
use std::io::Write;

use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::base::text::printable;

macro_rules! templates {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../../templates/report/", $name))),*)
    };
}

const STYLE: &str = templates!("page.css");

pub struct Document {
    template: &'static str,
    script: &'static str,
}

pub const RUN: Document = Document {
    template: templates!("page.html"),
    script: templates!(
        "dom.js",
        "rates.js",
        "diff.js",
        "why.js",
        "requests.js",
        "timeline.js",
        "trials.js",
        "attempt.js",
        "address.js",
        "search.js",
        "cases.js",
        "overview.js",
        "sweep.js",
        "datasets.js",
        "figures.js",
        "page.js"
    ),
};

pub const COMPARISON: Document = Document {
    template: templates!("compare.html"),
    script: templates!("dom.js", "rates.js", "compare.js"),
};

pub const TREND: Document = Document {
    template: templates!("trend.html"),
    script: templates!("dom.js", "rates.js", "trend.js"),
};

impl Document {
    pub fn write<W: Write>(
        &self,
        out: &mut W,
        write_data: impl FnOnce(&mut W) -> io::Result<()>,
    ) -> io::Result<()> {
        let (before, after) =
            self.template.split_once("<!-- data -->").expect("the template has the marker");
        out.write_all(before.replace("/* style */", STYLE).as_bytes())?;
        write_data(out)?;
        // The files are modules so that the linters can follow them. Joined, they share one scope.
        let lines = self.script.split_inclusive('\n').filter(|line| !line.starts_with("import "));
        out.write_all(after.replace("/* script */", &lines.collect::<String>()).as_bytes())
    }
}

pub fn serialized(data: &impl Serialize) -> Box<RawValue> {
    to_raw_value(data).expect("the page's maps have strings or numbers for keys")
}

/// With `<` escaped, no text can close the element or open a comment in it.
pub fn data_block(id: &str, data: &impl Serialize) -> String {
    let json = serialized(data).get().replace('<', "\\u003c");
    ["<script type=\"application/json\" id=\"", id, "\">", &json, "</script>\n"].concat()
}

/// Others' text. Its control characters are spelt out, since they could hide or reorder what is shown.
pub struct Shown(pub String);

impl Serialize for Shown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&printable(&self.0))
    }
}

/// Does what [`Shown`] does, to every string.
pub fn shown(mut data: Value) -> Value {
    let mut pending = vec![&mut data];
    while let Some(value) = pending.pop() {
        match value {
            Value::String(text) if let Cow::Owned(spelt) = printable(text) => *text = spelt,
            Value::Array(items) => pending.extend(items),
            Value::Object(fields) => pending.extend(fields.values_mut()),
            _ => {}
        }
    }
    data
}
