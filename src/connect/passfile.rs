//! The password file: lines of `host:port:database:user:password`.

use std::fs;
use std::os::unix::fs::MetadataExt;

use super::lines;

/// The password of the first line that matches, and a note on the search for a failed login.
pub(super) fn find(path: &str, wanted: [&str; 4]) -> (Option<Vec<u8>>, String) {
    let lines = fs::metadata(path).and_then(|file| {
        if !file.is_file() || file.mode() & 0o077 != 0 {
            return Err(std::io::Error::other("it must be a file with mode 0600"));
        }
        lines::read(path)
    });
    let lines = match lines {
        Ok(lines) => lines,
        Err(error) => return (None, format!("password file {path:?} not used: {error}")),
    };
    let mut note = format!("no line of password file {path:?} matches");
    for (number, line) in lines {
        let fields = fields(&line);
        let Some(password) = fields.get(4).map(|field| unescape(field)) else {
            note = format!("line {number} of password file {path:?} has fewer than five fields");
            continue;
        };
        let matches = |tidy: fn(&[u8]) -> &[u8]| {
            let mut pairs = fields.iter().map(|field| tidy(field)).zip(wanted);
            pairs.all(|(field, wanted)| field == b"*" || unescape(field) == wanted.as_bytes())
        };
        let place = format!("line {number} of password file {path:?}");
        if matches(|field| field) {
            let note = if password.trim_ascii() == password {
                format!("password from {place}")
            } else {
                format!("password from {place}, with the spaces around it")
            };
            return (Some(password).filter(|it| !it.is_empty()), note);
        }
        // Taking such a line could send another password than libpq does.
        if matches(<[u8]>::trim_ascii) {
            note = format!("{place} would match without the spaces around its fields");
        }
    }
    (None, note)
}

/// Splits at each colon that has no backslash before it.
fn fields(line: &[u8]) -> Vec<&[u8]> {
    let mut escaped = false;
    let is_separator = |&byte: &u8| {
        let separates = byte == b':' && !escaped;
        escaped = byte == b'\\' && !escaped;
        separates
    };
    line.split(is_separator).collect()
}

fn unescape(field: &[u8]) -> Vec<u8> {
    let mut bytes = field.iter().copied();
    let next = || match bytes.next()? {
        b'\\' => bytes.next().or(Some(b'\\')),
        byte => Some(byte),
    };
    std::iter::from_fn(next).collect()
}
