//! The credentials in a URL.

use std::ops::Range;

use super::values::{MAX_EXAMINED_BYTES, find_run, is_default_value, is_random_key, is_reference, is_sample};

pub const SCHEME_SEPARATOR: &str = "://";

pub struct UrlCredentials<'a> {
    text: &'a [u8],
    user: Range<usize>,
    password: Range<usize>,
}

impl<'a> UrlCredentials<'a> {
    /// `start` is the offset after [`SCHEME_SEPARATOR`].
    pub fn parse(text: &'a [u8], start: usize) -> Option<Self> {
        let is_authority_byte = |byte: u8| byte > b' ' && !b"/\"'`".contains(&byte);
        let authority = &text[find_run(text, start, 8 * MAX_EXAMINED_BYTES, is_authority_byte)];
        let userinfo = &authority[..authority.iter().rposition(|&byte| byte == b'@')?];
        let end = start + userinfo.len();
        let user = find_run(text, start, userinfo.len(), |byte| byte != b':');
        let is_user_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.%+~@-${}".contains(byte);
        text[user.clone()].iter().all(is_user_byte).then(|| Self { text, password: end.min(user.end + 1)..end, user })
    }

    /// Returns the password, or a token in the position of the user name.
    pub fn find_credential(&self) -> Option<Range<usize>> {
        let (user, password) = (&self.text[self.user.clone()], &self.text[self.password.clone()]);
        if is_default_value(password) || is_reference(password) || password == user {
            is_random_key(user).then(|| self.user.clone())
        } else {
            Some(self.password.clone())
        }
    }

    /// Like [`Self::find_credential`], but for text that may contain samples.
    pub fn find_secret(&self) -> Option<Range<usize>> {
        self.find_credential().filter(|range| range.len() >= 5 && !is_sample(&self.text[range.clone()]))
    }
}
