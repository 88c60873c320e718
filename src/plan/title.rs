//! The one-line title of a job.

use crate::secrets::mask_secrets;
use crate::text::truncate_to_line;

const TITLE_WIDTH: usize = 80;

pub fn create_title(text: &str) -> String {
    // Secrets are masked before the last truncation, which could leave a token too short to recognize.
    truncate_to_line(&mask_secrets(&truncate_to_line(text, 10 * TITLE_WIDTH)), TITLE_WIDTH)
}
