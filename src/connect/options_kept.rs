//! Checks that the settings in a connection's `options` reached the server.
//!
//! A pooler can be told to ignore `options`. For most settings that is its administrator's choice.
//! But `search_path` and `role` decide whose rows a store sees, so tenants that rely on them would
//! silently share one set of tables.

use postgres::types::Type;

use super::bad_config;
use super::connection::{Connection, for_primary};
use crate::Result;

/// Each such setting, and the expression that shows its effect.
const SEPARATING: [(&str, &str); 2] = [
    ("role", "current_user"),
    ("search_path", "current_schema()"),
];

impl Connection {
    /// Fails if `options` names a role or a schema that the session does not have.
    pub(crate) fn require_options_kept(&mut self) -> Result<()> {
        let options = self.route.settings.login.get_options().unwrap_or_default();
        for (name, effect) in SEPARATING {
            let Some(value) = setting(options, name) else {
                continue;
            };
            // The setting lasts for this statement, and changes nothing if it is in force already.
            let sql = format!("SELECT {effect}::text, set_config($1, $2, true), {effect}::text");
            let params = [(&name as _, Type::TEXT), (&value as _, Type::TEXT)];
            let row = self.client.query_typed_one(&for_primary(&sql), &params)?;
            if row.get::<_, Option<&str>>(0) != row.get(2) {
                return Err(bad_config(format!(
                    "options sets {name} to {value:?}, but the server did not get that, as when a \
                     pooler ignores options; log in as a role that has the setting, by ALTER ROLE \
                     ... SET {name}"
                )));
            }
        }
        Ok(())
    }
}

/// The last value that `options` gives a setting, as `-c name=value`, `-cname=value` or
/// `--name=value`.
fn setting(options: &str, name: &str) -> Option<String> {
    words(options).iter().rev().find_map(|word| {
        let (key, value) = word.split_once('=')?;
        let key = (key.strip_prefix("--").or(key.strip_prefix("-c"))).unwrap_or(key);
        let is_named = key.replace('-', "_").eq_ignore_ascii_case(name);
        is_named.then(|| value.to_owned())
    })
}

/// Splits as the server does: at white space, unless a backslash comes before it.
fn words(options: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut chars = options.chars();
    while let Some(next) = chars.next() {
        match next {
            '\\' => word.extend(chars.next()),
            _ if next.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(next),
        }
    }
    words.push(word);
    words
}
