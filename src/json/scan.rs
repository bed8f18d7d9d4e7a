//! Finds where JSON values start and end, in one pass and without recursion.
//!
//! It does not validate. On text that is not JSON it gives an error or nonsense, never a panic.

use std::borrow::Cow;
use std::ops::Range;

use crate::{Error, Result};

/// The host copies JSON, and PostgreSQL parses it, by recursion; both manage ten times this.
pub const MAX_DEPTH: usize = 1000;

pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    most_depth: usize,
}

fn malformed() -> Error {
    Error::invalid("malformed JSON")
}

impl<'a> Scanner<'a> {
    /// For users' JSON, which may be nested only so deep.
    pub(crate) fn new(text: &'a str) -> Self {
        let (at, most_depth) = (0, MAX_DEPTH);
        Self {
            text,
            at,
            most_depth,
        }
    }

    /// For what is stored, where an envelope adds levels.
    pub(crate) fn stored(text: &'a str) -> Self {
        Self {
            most_depth: usize::MAX,
            ..Self::new(text)
        }
    }

    /// The text of the first member called `name`, if `text` is an object that has one.
    pub(crate) fn member(text: &'a str, name: &str) -> Option<&'a str> {
        let mut found = None;
        let visit = |key: Cow<str>, scanner: &mut Self| {
            let span = scanner.skip()?;
            if key == name {
                found = found.or(text.get(span));
            }
            Ok(())
        };
        Self::stored(text).members(visit).ok()?;
        found
    }

    /// Where the next value starts.
    pub(crate) fn position(&mut self) -> usize {
        self.peek();
        self.at
    }

    /// Passes over the next value. If it is an object, `visit` gets each key, and must pass over
    /// that key's value.
    pub(crate) fn members(
        &mut self,
        mut visit: impl FnMut(Cow<'a, str>, &mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.eat(b'{') {
            return self.skip().map(drop);
        }
        while !self.eat(b'}') {
            let key = self.key()?;
            visit(key, self)?;
            self.eat(b',');
        }
        Ok(())
    }

    /// Passes over the next value or key, and says where it was.
    pub(crate) fn skip(&mut self) -> Result<Range<usize>> {
        let start = self.position();
        let bytes = self.text.as_bytes();
        let mut depth = 0;
        loop {
            match bytes.get(self.at) {
                Some(b',' | b':' | b']' | b'}' | b' ' | b'\t' | b'\r' | b'\n') | None
                    if depth == 0 =>
                {
                    return (self.at > start)
                        .then_some(start..self.at)
                        .ok_or_else(malformed);
                }
                None => return Err(malformed()),
                Some(b'"') => self.reach_closing_quote()?,
                Some(b'[' | b'{') if depth == self.most_depth => {
                    return Err(Error::invalid(format!(
                        "JSON is nested deeper than the limit of {MAX_DEPTH} levels"
                    )));
                }
                Some(b'[' | b'{') => depth += 1,
                Some(b']' | b'}') => depth -= 1,
                Some(_) => {}
            }
            self.at += 1;
        }
    }

    fn key(&mut self) -> Result<Cow<'a, str>> {
        if self.peek() != Some(b'"') {
            return Err(malformed());
        }
        let start = self.at;
        self.reach_closing_quote()?;
        self.at += 1;
        let quoted = &self.text[start..self.at];
        if !self.eat(b':') {
            return Err(malformed());
        }
        if quoted.contains('\\') {
            serde_json::from_str(quoted)
                .map(Cow::Owned)
                .map_err(|_| malformed())
        } else {
            Ok(Cow::Borrowed(&quoted[1..quoted.len() - 1]))
        }
    }

    fn reach_closing_quote(&mut self) -> Result<()> {
        let bytes = self.text.as_bytes();
        loop {
            let rest = bytes.get(self.at + 1..).ok_or_else(malformed)?;
            self.at += 1 + memchr::memchr2(b'"', b'\\', rest).ok_or_else(malformed)?;
            if bytes[self.at] == b'"' {
                return Ok(());
            }
            self.at += 1;
        }
    }

    fn peek(&mut self) -> Option<u8> {
        let bytes = self.text.as_bytes();
        while bytes.get(self.at)?.is_ascii_whitespace() {
            self.at += 1;
        }
        Some(bytes[self.at])
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }
}
