//! The two forms of a connection string: `keyword=value` pairs and URIs.

use super::bad_config;
use super::keywords::{Keywords, is_secret, keyword};
use crate::{Error, Result};

pub(super) fn parse(conninfo: &str) -> Result<Keywords> {
    if conninfo.contains('\0') {
        return Err(malformed("it holds a NUL character"));
    }
    let mut parser = Parser::default();
    let mut schemes = ["postgresql://", "postgres://"].iter();
    match schemes.find_map(|scheme| conninfo.strip_prefix(scheme)) {
        Some(rest) => parser.uri(rest)?,
        None => parser.pairs(conninfo)?,
    }
    Ok(parser.given)
}

fn malformed(reason: impl Into<String>) -> Error {
    bad_config(reason).context("malformed connection string")
}

/// C's `isspace`, which unlike Rust's includes the vertical tab.
fn is_space(c: char) -> bool {
    c.is_ascii_whitespace() || c == '\x0b'
}

/// Splits `text` ahead of the first of `stops`.
fn split_before<'a>(text: &'a str, stops: &[char]) -> (&'a str, &'a str) {
    text.split_at(text.find(stops).unwrap_or(text.len()))
}

#[derive(Default)]
struct Parser {
    given: Keywords,
    /// The latest keyword, to say where a mistake is without quoting it.
    latest: Option<&'static str>,
}

impl Parser {
    fn store(&mut self, name: &[u8], value: Vec<u8>) -> Result<()> {
        let (name, value) = match (name, value.first()) {
            (b"requiressl", Some(b'1')) => ("sslmode", b"require".to_vec()),
            (b"requiressl", _) => ("sslmode", b"prefer".to_vec()),
            _ => (keyword(name).ok_or_else(|| self.unknown(name))?, value),
        };
        self.given.set(name, value);
        self.latest = Some(name);
        Ok(())
    }

    fn unknown(&self, name: &[u8]) -> Error {
        let is_word = name.iter().all(|&c| c.is_ascii_alphanumeric() || c == b'_');
        if is_word && !self.given.spilled && !self.latest.is_some_and(is_secret) {
            return malformed(format!("unknown keyword \"{}\"", name.escape_ascii()));
        }
        self.mistake("an unknown keyword")
    }

    fn mistake(&self, what: &str) -> Error {
        malformed(match self.latest {
            Some(keyword) => format!("{what} after the value of {keyword}"),
            None => format!("{what} at the start; expected keyword=value or postgresql://"),
        })
    }

    fn pairs(&mut self, mut rest: &str) -> Result<()> {
        loop {
            rest = rest.trim_start_matches(is_space);
            if rest.is_empty() {
                return Ok(());
            }
            let (name, text) = rest
                .split_once('=')
                .map(|(name, text)| (name.trim_end_matches(is_space), text))
                .filter(|(name, _)| !name.contains(is_space))
                .ok_or_else(|| self.mistake("a word with no \"=\""))?;
            let (value, after) = unquote(text.trim_start_matches(is_space))?;
            self.store(name.as_bytes(), value.into_bytes())?;
            rest = after;
        }
    }

    fn uri(&mut self, uri: &str) -> Result<()> {
        let (login, rest) = split_before(uri, &['@', '/']);
        let (login, rest) = rest.strip_prefix('@').map_or(("", uri), |it| (login, it));
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));

        // A bare "@" or "/" in a password ends it early, and leaves the real "@" further on.
        let mut names = query.split('&').flat_map(|pair| pair.split('=').next());
        let stray = place.contains('@') || names.any(|name| name.contains('@'));
        self.given.spilled = stray && uri.contains(':');

        let servers = servers.split(',').map(host_and_port);
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.collect::<Result<_>>()?;
        for (name, text) in [
            ("password", password),
            ("user", user),
            ("port", &ports.join(",")),
            ("host", &hosts.join(",")),
            ("dbname", database),
        ] {
            if !text.is_empty() {
                self.store(name.as_bytes(), percent_decode(text)?)?;
            }
        }
        for pair in query.split_terminator('&') {
            let (name, value) = pair
                .split_once('=')
                .filter(|(_, value)| !value.contains('='))
                .ok_or_else(|| self.mistake("a parameter without exactly one \"=\""))?;
            let (name, decoded) = (percent_decode(name)?, percent_decode(value)?);
            if name == b"ssl" && decoded == b"true" {
                // JDBC's spelling.
                self.store(b"sslmode", b"require".to_vec())?;
            } else {
                self.given.spilled |= value.contains('@') && keyword(&name).is_none();
                self.store(&name, decoded)?;
            }
        }
        Ok(())
    }
}

/// Reads one value, and returns it with the text that follows.
fn unquote(text: &str) -> Result<(String, &str)> {
    let quoted = text.strip_prefix('\'');
    let mut chars = quoted.unwrap_or(text).chars();
    let mut value = String::new();
    loop {
        match (chars.next(), quoted.is_some()) {
            (Some('\\'), _) => value.extend(chars.next()),
            (None, true) => return Err(malformed("a quote is never closed")),
            (None, false) | (Some('\''), true) => break,
            (Some(c), false) if is_space(c) => break,
            (Some(c), _) => value.push(c),
        }
    }
    Ok((value, chars.as_str()))
}

fn host_and_port(server: &str) -> Result<(&str, &str)> {
    let Some(bracketed) = server.strip_prefix('[') else {
        return Ok(server.split_once(':').unwrap_or((server, "")));
    };
    let parts = match bracketed.split_once(']') {
        None | Some(("", _)) => None,
        Some((host, "")) => Some((host, "")),
        Some((host, rest)) => rest.strip_prefix(':').map(|port| (host, port)),
    };
    parts.ok_or_else(|| malformed("an IPv6 host must look like [::1] or [::1]:5432"))
}

/// Stricter than the URL standard, which lets a bad escape through as text.
fn percent_decode(text: &str) -> Result<Vec<u8>> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let byte = piece
            .get(..2)
            .filter(|digits| !digits.starts_with('+'))
            .and_then(|digits| u8::from_str_radix(digits, 16).ok())
            .filter(|&byte| byte != 0)
            .ok_or_else(|| malformed("\"%\" must begin an escape from %01 to %FF"))?;
        bytes.push(byte);
        bytes.extend(&piece.as_bytes()[2..]);
    }
    Ok(bytes)
}
