//! Values that are assigned to a name, in source code, configuration files, connection strings and command lines.

use std::ops::Range;

use super::names::{NameKind, classify_name};
use super::values::{
    MAX_EXAMINED_BYTES, contains_any, find_run, is_identifier_byte, is_location, is_password_like, is_random,
    is_random_key, is_sample,
};

const MAX_NAME_BYTES: usize = 64;
const MAX_SPACES: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Syntax {
    /// A string literal that ends at this quote, or the text of an XML element, which ends at `<`.
    Delimited(u8),
    /// `NAME=value`, `;Name=value` or `--name=value`, where the value cannot be an expression.
    Setting,
    /// The value may be an expression.
    Bare,
}

pub struct Assignment<'a> {
    text: &'a [u8],
    syntax: Syntax,
    value_start: usize,
}

/// Returns the range of the name that contains the byte at `offset`.
pub fn find_name(text: &[u8], offset: usize) -> Range<usize> {
    let prefix_length =
        text[..offset].iter().rev().take(MAX_NAME_BYTES).take_while(|byte| is_identifier_byte(byte)).count();
    offset - prefix_length..find_run(text, offset, MAX_NAME_BYTES, |byte| is_identifier_byte(&byte)).end
}

fn skip_spaces(text: &[u8], start: usize) -> usize {
    find_run(text, start, MAX_SPACES, |byte| byte == b' ' || byte == b'\t').end
}

/// Returns the quote at `offset`, which may be escaped, and the offset after it.
fn parse_quote(text: &[u8], offset: usize) -> Option<(u8, usize)> {
    match text[offset..] {
        [quote @ (b'"' | b'\'' | b'`'), ..] => Some((quote, offset + 1)),
        [b'\\', b'"', ..] => Some((b'\\', offset + 2)),
        _ => None,
    }
}

/// Returns the offset after the `=` of `: &str =`, or `start` if no type and string literal follow it.
fn skip_type_annotation(text: &[u8], start: usize) -> usize {
    let end = find_run(text, start, 24, |byte| byte.is_ascii_alphanumeric() || b" &'".contains(&byte)).end;
    if text[end..].starts_with(b"= ") && parse_quote(text, end + 2).is_some() { end + 1 } else { start }
}

impl<'a> Assignment<'a> {
    /// Returns the assignment to the name at `name_range`, if there is one.
    pub fn parse(text: &'a [u8], name_range: Range<usize>) -> Option<Self> {
        let (name, preceding_byte) = (&text[name_range.clone()], text[..name_range.start].last().copied());
        // The last part of a qualified name, such as `AWS::IAM::AccessKey`, is a type.
        if text[..name_range.start].ends_with(b"::") {
            return None;
        }
        let closing_quote = parse_quote(text, name_range.end);
        let name_end = closing_quote.map_or(name_range.end, |(_, end)| end + usize::from(text.get(end) == Some(&b']')));
        let separator = skip_spaces(text, name_end);
        let is_uppercase = || !name.iter().any(u8::is_ascii_lowercase);
        let is_option = name.starts_with(b"--");
        let (separator_end, syntax) = match text[separator..] {
            [b'=', b'=', ..] | [b':', b':', ..] => return None,
            // A test runner's verdict.
            [b':', ..] if matches!(name, b"PASS" | b"Pass") => return None,
            // A field of an ARN.
            [b':', ..] if name == b"secret" && preceding_byte == Some(b':') => return None,
            [b':', b'=', ..] | [b'=', b'>', ..] => (separator + 2, Syntax::Bare),
            [b'=', next, ..] if separator == name_range.end && next != b' ' => {
                let is_setting = is_option
                    || is_uppercase()
                    || name.contains(&b'.') && preceding_byte.is_none_or(|byte| byte == b'\n')
                    || (name[0].is_ascii_uppercase() || name == b"password") && preceding_byte == Some(b';');
                (separator + 1, if is_setting { Syntax::Setting } else { Syntax::Bare })
            }
            [b'=', ..] => (separator + 1, Syntax::Bare),
            [b':', ..] => (skip_type_annotation(text, separator + 1), Syntax::Bare),
            [b'>', ..] if preceding_byte == Some(b'<') => {
                return Some(Self { text, syntax: Syntax::Delimited(b'<'), value_start: separator + 1 });
            }
            // `define("DB_PASSWORD", "value")`, or the default value of `getenv`.
            [b',', ..] if closing_quote.is_some() && is_uppercase() => {
                parse_quote(text, skip_spaces(text, separator + 1))?;
                (separator + 1, Syntax::Bare)
            }
            [b' '..=b'~', ..] if is_option && separator > name_range.end => (separator, Syntax::Bare),
            // `key="Password" value="..."` in XML, or `name: DB_PASSWORD` above `value: ...` in YAML.
            _ => {
                let next_word =
                    find_run(text, separator, MAX_SPACES, |byte| byte.is_ascii_whitespace() || byte == b'+').end;
                let rest = text[next_word..].strip_prefix(b"value")?;
                (rest.starts_with(b"=\"") || rest.starts_with(b": "))
                    .then_some((next_word + "value=".len(), Syntax::Bare))?
            }
        };
        let value_start = skip_spaces(text, separator_end);
        Some(match parse_quote(text, value_start) {
            Some((quote, value_start)) => Self { text, syntax: Syntax::Delimited(quote), value_start },
            None => Self { text, syntax, value_start },
        })
    }

    fn find_value(&self, max_length: usize) -> Range<usize> {
        match self.syntax {
            Syntax::Delimited(delimiter) => self.find_delimited_value(delimiter, max_length),
            Syntax::Setting => {
                find_run(self.text, self.value_start, max_length, |byte| byte > b' ' && !b"\"'`;\\".contains(&byte))
            }
            Syntax::Bare => {
                find_run(self.text, self.value_start, max_length, |byte| byte > b' ' && !b"\"'`;\\,&)}".contains(&byte))
            }
        }
    }

    fn find_delimited_value(&self, delimiter: u8, max_length: usize) -> Range<usize> {
        let mut is_escaped = false;
        let is_value_byte = |&&byte: &&u8| {
            let is_end = byte < b' ' || (byte == delimiter && !is_escaped);
            is_escaped = byte == b'\\' && !is_escaped;
            !is_end
        };
        self.value_start
            ..self.value_start + self.text[self.value_start..].iter().take(max_length).take_while(is_value_byte).count()
    }

    /// Returns the value as a credential file has it: if it is not delimited, it extends to a comment or the line's end.
    pub fn find_line_value(&self) -> Range<usize> {
        if let Syntax::Delimited(delimiter) = self.syntax {
            return self.find_delimited_value(delimiter, usize::MAX);
        }
        let line = &self.text[find_run(self.text, self.value_start, 32 * MAX_EXAMINED_BYTES, |byte| byte >= b' ')];
        let value = &line[..memchr::memmem::find(line, b" #").unwrap_or(line.len())];
        self.value_start..self.value_start + value.trim_ascii_end().len()
    }

    /// Returns the value if it looks like the kind of secret that `name` denotes, or if `is_known` accepts it.
    pub fn find_secret(&self, name: &[u8], is_known: impl Fn(&[u8]) -> bool) -> Option<Range<usize>> {
        let range = self.find_value(MAX_EXAMINED_BYTES);
        let value = &self.text[range.clone()];
        // Most assignments in code end here, before the slower checks.
        if !is_known(value) && (value.len() < 4 || self.is_expression(range)) {
            return None;
        }
        let is_secret = match classify_name(name)? {
            _ if is_known(value) => true,
            NameKind::Ambiguous => false,
            _ if is_sample(value) => false,
            NameKind::Token => {
                is_random_key(value)
                    || (value.len() >= 16 && self.syntax != Syntax::Bare && is_generated_password(value))
            }
            NameKind::Password if self.syntax == Syntax::Setting => {
                !is_location(value) && value.iter().any(u8::is_ascii_alphanumeric)
            }
            NameKind::Password => is_password_like(value),
        };
        is_secret.then(|| self.find_value(usize::MAX))
    }

    fn is_expression(&self, range: Range<usize>) -> bool {
        let (value, following_byte) = (&self.text[range.clone()], self.text.get(range.end).copied());
        let is_operand_byte = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.$!?*&:->@".contains(byte);
        let callee = value.split(|byte| b"([<{".contains(byte)).next().unwrap_or_default();
        let is_call = callee.len() < value.len() && callee.iter().all(is_operand_byte) && !is_random(callee);
        match self.syntax {
            // The quote closed a string, and the code after it opens the next one.
            Syntax::Delimited(_) => {
                value.starts_with(b"+") && value.ends_with(b"+") || value.starts_with(b",") || value.starts_with(b")")
            }
            Syntax::Setting => is_call,
            Syntax::Bare => {
                let is_yaml_value =
                    self.text[..range.start].ends_with(b": ") && following_byte.is_none_or(|byte| byte <= b' ');
                let is_variable = value.iter().all(is_operand_byte) && !(value.len() >= 12 && is_random(value));
                is_call
                    || (is_variable
                        && !(is_yaml_value && !contains_any(value, ". :: pass") && !b"*&!".contains(&value[0])))
            }
        }
    }
}

/// A framework's signing key, for example, has symbols that no token has.
fn is_generated_password(value: &[u8]) -> bool {
    is_password_like(value) && is_random(value) && value.iter().any(u8::is_ascii_digit) && !value.contains(&b'\\')
}
