//! A fingerprint of git's index that excludes the stat data, which `git status` refreshes.

use blake3::Hash;

/// If `index` cannot be parsed, all of its bytes are hashed.
pub fn fingerprint_index(index: &[u8]) -> Hash {
    // Object ids are SHA-1 or SHA-256. Parsing fails with the wrong length.
    let entries = [20, 32].into_iter().find_map(|id_length| hash_entries(index, id_length));
    entries.unwrap_or_else(|| blake3::hash(index))
}

/// Hashes the entries without their stat data. See gitformat-index(5).
fn hash_entries(index: &[u8], id_length: usize) -> Option<Hash> {
    const EXTENDED_FLAG: u16 = 0x4000;
    const NAME_LENGTH_MASK: u16 = 0xfff;
    let read_u32 = |offset: usize| Some(u32::from_be_bytes(*index.get(offset..)?.first_chunk()?));
    let (version, entry_count) = (read_u32(4)?, read_u32(8)?);
    let mut hashed_bytes = Vec::new();
    let (mut start, mut name_length) = (12, 0_usize);
    for _ in 0..entry_count {
        let flags_offset = start + 40 + id_length;
        let flags = u16::from_be_bytes(*index.get(flags_offset..)?.first_chunk()?);
        let mut name_offset = flags_offset + if flags & EXTENDED_FLAG == 0 { 2 } else { 4 };
        if version == 4 {
            // Names are prefix-compressed: a varint gives the number of bytes to strip from the previous name.
            let varint = &index.get(name_offset..)?
                [..=index.get(name_offset..)?.iter().take(4).position(|&byte| byte < 0x80)?];
            let stripped_length = varint.iter().fold(0, |sum, digit| (sum << 7) + usize::from(digit & 0x7f) + 1) - 1;
            name_length = name_length.checked_sub(stripped_length)?;
            name_offset += varint.len();
        } else {
            name_length = 0;
        }
        let end = name_offset + index.get(name_offset..)?.iter().position(|&byte| byte == 0)?;
        name_length += end - name_offset;
        if name_length.min(NAME_LENGTH_MASK.into()) != usize::from(flags & NAME_LENGTH_MASK) {
            return None;
        }
        hashed_bytes.extend(&index[start + 24..start + 28]);
        hashed_bytes.extend(&index[start + 40..=end]);
        start = if version == 4 { end + 1 } else { start + (end - start + 8) / 8 * 8 };
    }
    Some(blake3::hash(&hashed_bytes))
}
