//! A namespace on the command line: `users/7`, or a JSON array for labels that this cannot spell.

use std::fmt;
use std::str::FromStr;

#[derive(Clone)]
pub struct Namespace(pub Vec<String>);

impl FromStr for Namespace {
    type Err = &'static str;

    /// An empty label is refused, since `users/` or `users/$UNSET` would silently name another
    /// namespace than was meant.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let labels = match text {
            "" => Some(Vec::new()),
            _ if text.starts_with('[') => serde_json::from_str(text).ok(),
            _ => Some(Vec::from_iter(text.split('/').map(str::to_owned)))
                .filter(|labels| !labels.iter().any(String::is_empty)),
        };
        let expected = r#"expected labels such as users/7, or a JSON array such as ["a/b",""]"#;
        labels.map(Self).ok_or(expected)
    }
}

/// In a form that reads back as the same labels.
impl fmt::Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.0.join("/");
        let reads_back = path.parse().is_ok_and(|read: Self| read.0 == self.0);
        match reads_back && !path.is_empty() && crate::text::inert(&path) == path {
            true => f.write_str(&path),
            false => f.write_str(&serde_json::to_string(&self.0).map_err(|_| fmt::Error)?),
        }
    }
}
