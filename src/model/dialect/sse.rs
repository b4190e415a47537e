//! Server-sent events, read from bytes that may be cut anywhere.

#[derive(Default)]
pub struct Decoder {
    line: Vec<u8>,
    data: Vec<u8>,
    after_carriage_return: bool,
}

impl Decoder {
    /// The data of each event that `bytes` completes. Comments and empty events give none.
    pub fn push(&mut self, mut bytes: &[u8]) -> Vec<String> {
        let mut events = Vec::new();
        while let Some(&first) = bytes.first() {
            if std::mem::take(&mut self.after_carriage_return) && first == b'\n' {
                bytes = &bytes[1..];
                continue;
            }
            let Some(end) = bytes.iter().position(|&byte| byte == b'\n' || byte == b'\r') else {
                self.line.extend_from_slice(bytes);
                break;
            };
            self.line.extend_from_slice(&bytes[..end]);
            self.after_carriage_return = bytes[end] == b'\r';
            bytes = &bytes[end + 1..];
            events.extend(self.end_line());
        }
        events
    }

    /// Some servers close the connection without the blank line after their last event.
    pub fn finish(&mut self) -> Vec<String> {
        self.push(b"\n\n\n")
    }

    fn end_line(&mut self) -> Option<String> {
        let line = std::mem::take(&mut self.line);
        if line.is_empty() {
            let data = std::mem::take(&mut self.data);
            let data = data.strip_suffix(b"\n").filter(|data| !data.is_empty())?;
            return Some(String::from_utf8_lossy(data).into_owned());
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if let Some(data) = line.strip_prefix(b"data:") {
            self.data.extend_from_slice(data.strip_prefix(b" ").unwrap_or(data));
            self.data.push(b'\n');
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn decode<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<String> {
        let mut decoder = Decoder::default();
        let events: Vec<_> = reads.into_iter().flat_map(|read| decoder.push(read)).collect();
        [events, decoder.finish()].concat()
    }

    #[test]
    fn skips_comments_and_empty_events_and_joins_lines() {
        let stream =
            ": keep-alive\r\n\r\ndata:\r\n\r\nevent: x\r\ndata: a\r\ndata:é\r\n\r\ndata: last";
        assert_eq!(decode([stream.as_bytes()]), ["a\né", "last"]);
    }

    #[test]
    fn a_token_keeps_its_spaces() {
        assert_eq!(decode([&b"data: a\n\ndata:  b \n\ndata:  \n\n"[..]]), ["a", " b ", " "]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn where_the_reads_are_cut_makes_no_difference(stream in "(data:|: |é|x| |\r|\n|\r\n){0,40}", size in 1..7_usize) {
            prop_assert_eq!(decode(stream.as_bytes().chunks(size)), decode([stream.as_bytes()]));
        }
    }
}
