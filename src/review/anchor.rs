//! Identifies cited lines by their content, so that they are found after they move and not found after they change.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Serialize};

/// The numbers of lines to add on each side of the cited lines, until they occur only once in their file.
const CONTEXT_LINE_COUNTS: [usize; 6] = [0, 1, 2, 4, 8, 16];

/// Stored as one opaque string, here and in the comments of a pull request, so the hashes must not change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct CodeAnchor {
    /// The wrapping sum of the line hashes, which a sliding window updates in constant time.
    checksum: u32,
    digest: u64,
    lines_before: usize,
    cited_count: usize,
    lines_after: usize,
}

/// A hash of each line of a file, without trailing whitespace.
pub struct LineHashes(Vec<u64>);

impl LineHashes {
    pub fn new(text: &str) -> Self {
        Self(text.lines().map(|line| compute_hash(line.trim_end().as_bytes())).collect())
    }

    /// Returns `None` if the 1-based `lines` do not exist, or are not unique with any context.
    pub fn create_anchor(&self, lines: RangeInclusive<usize>) -> Option<CodeAnchor> {
        let cited = lines.start().checked_sub(1)?..*lines.end();
        self.0.get(cited.clone()).filter(|hashes| !hashes.is_empty())?;
        let create_with_context = |context_count: usize| {
            let window = cited.start.saturating_sub(context_count)..self.0.len().min(cited.end + context_count);
            CodeAnchor {
                checksum: self.compute_checksum(window.clone()),
                lines_before: cited.start - window.start,
                cited_count: cited.len(),
                lines_after: window.end - cited.end,
                digest: self.compute_window_digest(window),
            }
        };
        CONTEXT_LINE_COUNTS.into_iter().map(create_with_context).find(|anchor| self.find_anchor(anchor).is_some())
    }

    /// Returns the 1-based cited lines of `anchor`, if its code occurs exactly once.
    pub fn find_anchor(&self, anchor: &CodeAnchor) -> Option<RangeInclusive<usize>> {
        let length = anchor.lines_before.checked_add(anchor.cited_count)?.checked_add(anchor.lines_after)?;
        let last_start = self.0.len().checked_sub(length)?;
        let mut checksum = self.compute_checksum(0..length);
        let mut starts = (0..=last_start).filter(|&start| {
            if start > 0 {
                checksum = checksum.wrapping_sub(self.0[start - 1] as u32);
                checksum = checksum.wrapping_add(self.0[start + length - 1] as u32);
            }
            checksum == anchor.checksum && self.compute_window_digest(start..start + length) == anchor.digest
        });
        let first_line = starts.next()? + anchor.lines_before + 1;
        starts.next().is_none().then(|| first_line..=first_line + anchor.cited_count - 1)
    }

    fn compute_checksum(&self, window: Range<usize>) -> u32 {
        self.0[window].iter().fold(0, |sum, &hash| sum.wrapping_add(hash as u32))
    }

    fn compute_window_digest(&self, window: Range<usize>) -> u64 {
        compute_hash(&self.0[window].iter().flat_map(|hash| hash.to_le_bytes()).collect::<Vec<_>>())
    }
}

fn compute_hash(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*blake3::hash(bytes).as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

impl From<CodeAnchor> for String {
    fn from(CodeAnchor { checksum, digest, lines_before, cited_count, lines_after }: CodeAnchor) -> Self {
        format!("{checksum:x}.{digest:x}.{lines_before:x}.{cited_count:x}.{lines_after:x}")
    }
}

impl TryFrom<String> for CodeAnchor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse_fields = || {
            let fields: Option<Vec<_>> = text.split('.').map(|field| u64::from_str_radix(field, 16).ok()).collect();
            let [checksum, digest, lines_before, cited_count, lines_after] = fields?[..] else { return None };
            Some(Self {
                checksum: checksum.try_into().ok()?,
                digest,
                lines_before: lines_before.try_into().ok()?,
                cited_count: cited_count.try_into().ok().filter(|&count| count > 0)?,
                lines_after: lines_after.try_into().ok()?,
            })
        };
        parse_fields().ok_or("invalid code anchor")
    }
}
