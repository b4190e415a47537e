//! The ways in which agents write the paths of their machine.

use std::path::Path;

use crate::base::files::without_private;

/// Text and its placeholder.
pub type Local = (String, String);

/// A path as URLs, JSON and shells write it, each with a name for that form.
fn spellings(path: &str) -> [(&'static str, String); 5] {
    let percent_encoded = |kept: &str| -> String {
        let is_kept = |byte: u8| byte.is_ascii_alphanumeric() || kept.as_bytes().contains(&byte);
        path.bytes()
            .map(|it| if is_kept(it) { char::from(it).into() } else { format!("%{it:02X}") })
            .collect()
    };
    let in_ascii = path.encode_utf16().map(|unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    });
    [
        ("url", percent_encoded("-._~/")),
        ("query", percent_encoded("-._~")),
        ("ascii", in_ascii.collect()),
        ("json", path.replace('/', "\\/")),
        ("shell", path.replace(' ', "\\ ")),
    ]
}

pub fn add_forms(locals: &mut Vec<Local>, workdir: &Path, home: Option<&Path>) {
    let name = workdir.file_name().unwrap_or_default().to_string_lossy();
    let slug = workdir.to_string_lossy().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
    let forms = [
        (slug.clone(), "«workdir.slug»"),
        (slug.to_lowercase(), "«workdir.slug»"),
        (name.to_string(), "«workdir.name»"),
        (name.to_lowercase(), "«workdir.name»"),
    ];
    // A home such as /root is also a common word, so only its hidden folders count.
    let home = home.map(|home| match home.components().count() {
        ..3 => (format!("{}/.", home.display()), "«home»/."),
        _ => (home.display().to_string(), "«home»"),
    });
    locals.extend(
        forms.into_iter().chain(home).map(|(text, placeholder)| (text, placeholder.to_owned())),
    );
    let linked = locals.iter().filter_map(|(path, placeholder)| {
        Some((without_private(path)?.to_owned(), placeholder.clone()))
    });
    locals.extend(linked.collect::<Vec<_>>());
    let paths = locals.iter().filter(|(text, _)| text.starts_with('/') && !text.ends_with("/."));
    let spelt = paths.flat_map(|(path, placeholder)| {
        spellings(path).map(|(form, text)| (text, placeholder.replace('»', &format!(":{form}»"))))
    });
    locals.extend(spelt.collect::<Vec<_>>());
}
