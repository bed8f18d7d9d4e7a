//! A store's options, from C++'s settings and callbacks.

use std::time::Duration;

use cxx::SharedPtr;

use super::types::shared::{Hooks, Kind, Layout, ReportOut, Settings};
use crate::{Durability, Key, Observer, Options, PasswordSource, Result, Storage};

pub(super) fn options(settings: &Settings, hooks: &SharedPtr<Hooks>) -> Result<Options> {
    let keys = settings.keys.iter().map(|key| Key::new(key.text));
    Ok(Options {
        pool_size: settings.pool_size,
        storage: match settings.storage {
            Layout::Compact => Storage::Compact,
            Layout::Encrypted => Storage::Encrypted,
            _ => Storage::Compatible,
        },
        durability: if settings.only_checkpoints_durable {
            Durability::Checkpoints
        } else {
            Durability::Everything
        },
        keys: keys
            .collect::<Result<_>>()
            .map_err(|error| error.context("keys"))?,
        accept_plain: settings.accept_plain,
        // A negative span becomes zero, which the store refuses.
        timeout: Duration::from_millis(settings.timeout_ms.try_into().unwrap_or(0)),
        cache_bytes: settings.cache_bytes,
        max_queued_bytes: settings.max_queued_bytes,
        password: settings.has_password.then(|| password(hooks.clone())),
        observer: settings.has_observer.then(|| observer(hooks.clone())),
        ..Options::default()
    })
}

fn password(hooks: SharedPtr<Hooks>) -> PasswordSource {
    PasswordSource::new(move |login| {
        let mut text = Vec::new();
        match hooks.password(&login.host, login.port, &login.user, &mut text) {
            true => String::from_utf8(text).map_err(|_| "the password is not UTF-8".to_owned()),
            false => Err(String::from_utf8_lossy(&text).into_owned()),
        }
    })
}

fn observer(hooks: SharedPtr<Hooks>) -> Observer {
    let micros = |time: Duration| time.as_micros().try_into().unwrap_or(u64::MAX);
    Observer::new(move |report| {
        hooks.observe(&ReportOut {
            operation: report.operation,
            thread_id: report.thread_id.unwrap_or_default(),
            waiting_micros: micros(report.waiting),
            on_server_micros: micros(report.on_server),
            bytes: report.bytes,
            outcome: report.error.map_or(Kind::None, Into::into),
        });
    })
}
