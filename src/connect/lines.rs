//! The lines of a password or service file.

use std::{fs, io};

/// The lines that are not comments, each with its number and without its ending.
///
/// They stay bytes, as in libpq, since a password or a comment may be in any encoding.
pub(super) fn read(path: &str) -> io::Result<Vec<(usize, Vec<u8>)>> {
    let bytes = fs::read(path)?;
    if bytes.contains(&0) {
        return Err(io::Error::other("it holds NUL bytes; save it as UTF-8"));
    }
    if !bytes.contains(&b'\n') && bytes.trim_ascii().contains(&b'\r') {
        return Err(io::Error::other("its lines end in CR; use LF or CRLF"));
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
    let lines = (1..).zip(bytes.split(|&byte| byte == b'\n'));
    Ok(lines
        .filter(|(_, line)| !matches!(line.trim_ascii(), [] | [b'#', ..]))
        .map(|(number, mut line)| {
            while let [rest @ .., b'\r'] = line {
                line = rest;
            }
            (number, line.to_vec())
        })
        .collect())
}
