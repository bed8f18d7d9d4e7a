//! The variables and the account that defaults come from.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;

use nix::unistd::{Uid, User};

use super::bad_config;
use crate::Result;

pub(super) struct Environment(HashMap<OsString, OsString>);

impl Environment {
    pub(super) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        Self(variables.into_iter().collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.get(OsStr::new(name)).map(|value| value.as_bytes())
    }

    pub(super) fn text(&self, name: &str) -> Result<Option<String>> {
        let text = self.get(name).map(|it| String::from_utf8(it.to_vec()));
        text.transpose()
            .map_err(|_| bad_config(format!("{name} is not UTF-8")))
    }

    /// The path of `name` in the home folder.
    pub(super) fn in_home(&self, name: &str) -> Option<String> {
        let home = match self.get("HOME").filter(|home| !home.is_empty()) {
            Some(home) => str::from_utf8(home).ok()?.to_owned(),
            None => own_account()?.dir.to_str()?.to_owned(),
        };
        Some(format!("{home}/{name}"))
    }
}

pub(super) fn own_account() -> Option<User> {
    account(Uid::effective().as_raw())
}

pub(super) fn account(uid: u32) -> Option<User> {
    User::from_uid(Uid::from_raw(uid)).ok().flatten()
}
