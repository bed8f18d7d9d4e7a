//! The file that `--key-file` names. No message holds any of its text.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::Path;

use neograph_pg::Key;

use crate::failure::{Exit, Outcome};

/// Room for a thousand keys, and an end to a device that was named by mistake.
const MOST_BYTES: u64 = 128 << 10;

const FORM: &str = "a key is 64 hexadecimal digits, as `openssl rand -hex 32` prints";

pub fn read(path: &Path) -> Outcome<Vec<Key>> {
    // The path is left out too, since a key may have been given in its place.
    let bad = |problem: String| Exit::Usage.because(format!("--key-file: {problem}"));
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(MOST_BYTES).read_to_string(&mut text));
    match read {
        Err(error) if error.kind() == ErrorKind::InvalidData => {
            return Err(bad(format!("the file is not UTF-8 text; {FORM}")));
        }
        Err(error) => return Err(bad(format!("cannot read the file: {error}"))),
        Ok(bytes) if bytes as u64 == MOST_BYTES => return Err(bad("the file is too long".into())),
        Ok(_) => {}
    }
    let mut keys = Vec::new();
    for (line, number) in text.trim_start_matches('\u{feff}').lines().zip(1..) {
        let digits = String::from_iter(line.split_whitespace());
        if !digits.is_empty() && !digits.starts_with('#') {
            let key = Key::from_hex(&digits);
            keys.push(key.map_err(|_| bad(format!("line {number} is not a key; {FORM}")))?);
        }
    }
    match keys.is_empty() {
        true => Err(bad(format!("the file has no key; {FORM}"))),
        false => Ok(keys),
    }
}
