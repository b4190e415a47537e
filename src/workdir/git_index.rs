//! Git's index, without the file times that `git status` refreshes in it.

/// The device, inode and times that come before an entry's mode; and the owner and size after it.
const STAT_BEFORE_MODE: usize = 24;
const STAT_AFTER_MODE: usize = 12;
const HAS_MORE_FLAGS: u8 = 0x40;

/// What is staged: each entry's mode, object, flags and path. `None` if `index` is not understood.
pub fn staged(index: &[u8]) -> Option<Vec<u8>> {
    // The index does not say whether its repository uses SHA-1 or SHA-256.
    [20, 32].into_iter().find_map(|id_bytes| entries(index, id_bytes))
}

fn entries(index: &[u8], id_bytes: usize) -> Option<Vec<u8>> {
    let number = |at: usize| Some(u32::from_be_bytes(index.get(at..at + 4)?.try_into().ok()?));
    let (version, count) = (number(4).filter(|_| index.starts_with(b"DIRC"))?, number(8)?);
    let (mut staged, mut at) = (Vec::new(), 12);
    for _ in 0..count {
        let (mode_at, id_at) = (at + STAT_BEFORE_MODE, at + STAT_BEFORE_MODE + 4 + STAT_AFTER_MODE);
        let flags = index.get(id_at + id_bytes..id_at + id_bytes + 2)?;
        let mut path_at = id_at + id_bytes + if flags[0] & HAS_MORE_FLAGS == 0 { 2 } else { 4 };
        if version == 4 {
            // A number first says how much of the path before to drop.
            path_at += 1 + index.get(path_at..)?.iter().position(|byte| byte & 0x80 == 0)?;
        }
        let length = index.get(path_at..)?.iter().position(|&byte| byte == 0)?;
        let stated_length = usize::from(u16::from_be_bytes([flags[0], flags[1]]) & 0xfff);
        if stated_length == 0 || version < 4 && stated_length != length.min(0xfff) {
            return None;
        }
        staged.extend_from_slice(&index[mode_at..mode_at + 4]);
        staged.extend_from_slice(&index[id_at..=path_at + length]);
        let size = path_at + length + 1 - at;
        at += if version == 4 { size } else { size.next_multiple_of(8) };
    }
    Some(staged)
}
