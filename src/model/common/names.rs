//! Tool names that model endpoints accept. MCP allows dots and 128 characters; OpenAI does not.

use std::collections::BTreeMap;

use crate::base::text::stable_hash;

const MAX_CHARS: usize = 64;

/// The tools' own names, by the name that the model is given. No two share one.
pub fn wire_names(names: Vec<&str>) -> BTreeMap<String, String> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    let (valid, invalid): (Vec<_>, Vec<_>) =
        names.into_iter().partition(|name| name.len() <= MAX_CHARS && name.chars().all(is_allowed));
    let mut table: BTreeMap<_, _> =
        valid.into_iter().map(|name| (name.to_owned(), name.to_owned())).collect();
    for name in invalid {
        let mut wire: String =
            name.replace('/', "__").chars().map(|c| if is_allowed(c) { c } else { '_' }).collect();
        if wire.len() > MAX_CHARS || table.contains_key(&wire) {
            wire.truncate(MAX_CHARS - 9);
            wire = format!("{wire}_{:08x}", stable_hash(name) as u32);
        }
        table.insert(wire, name.to_owned());
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_gets_its_own_valid_one() {
        let long = "x".repeat(128);
        let table = wire_names(vec!["fs.read", "fs_read", "files/read", &long]);
        assert_eq!(
            (table.len(), table["fs_read"].as_str(), table["files__read"].as_str()),
            (4, "fs_read", "files/read")
        );
        assert!(table.keys().all(|wire| wire.len() <= 64 && !wire.contains(['.', '/'])));
    }
}
