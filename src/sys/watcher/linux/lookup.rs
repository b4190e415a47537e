//! The name that a DNS query asks for.

const HEADER_BYTES: usize = 12;

pub fn name_in(query: &[u8]) -> Option<String> {
    let (mut rest, mut labels) = (query.get(HEADER_BYTES..)?, Vec::new());
    while let (&length @ 1..64, after) = rest.split_first()? {
        let (label, after) = after.split_at_checked(length.into())?;
        labels.push(str::from_utf8(label).ok()?);
        rest = after;
    }
    Some(labels.join(".")).filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    use super::name_in;

    #[test]
    fn the_name_is_read_and_a_query_that_is_cut_has_none() {
        let query = [&[0; 12][..], b"\x03api\x04test\0\0\x01\0\x01"].concat();
        assert_eq!(name_in(&query).as_deref(), Some("api.test"));
        assert_eq!((0..22).find_map(|end| name_in(&query[..end])), None);
    }
}
