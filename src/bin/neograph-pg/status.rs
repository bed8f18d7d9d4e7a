//! `neograph-pg status`.

use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, HumanDuration};
use neograph_pg::{FORMAT_VERSION, Key, Status};

use crate::args::Format;
use crate::failure::Outcome;
use crate::listing::Table;
use crate::server::Server;
use crate::{output, text, threads};

pub fn run(server: &Server, format: Format) -> Outcome {
    let status = server.reader()?.status().wait()?;
    if format.json {
        return output::json(&status);
    }
    let (items, bytes) = (HumanCount(status.items), HumanBytes(status.item_bytes));
    let memory = (status.items > 0).then(|| ("Memory items", format!("{items} in {bytes}")));
    for (label, value) in facts(&status)
        .into_iter()
        .chain(memory)
        .chain(keys(&status, &server.options.keys))
    {
        output::line(format!("{label:<16}{}", text::inert(&value)))?;
    }
    if !status.largest_threads.is_empty() {
        output::line("\nLargest threads")?;
    }
    Table::new(threads::COLUMNS).print(status.largest_threads.iter().map(threads::cells))
}

/// The keys that rows need, and then those that were given and that none needs.
fn keys(status: &Status, given: &[Key]) -> Vec<(&'static str, String)> {
    let given = Vec::from_iter(given.iter().map(Key::id));
    let place = |id: &String| match given.iter().position(|it| it == id) {
        Some(index) => format!(" (key {} of the file)", index + 1),
        None if given.is_empty() => String::new(),
        None => " (not in the file)".to_owned(),
    };
    let used = status.keys.iter().map(|key| (&key.id, key.rows));
    let unused = (given.iter()).filter(|id| status.keys.iter().all(|key| key.id != **id));
    let all = used.chain(unused.map(|id| (id, 0)));
    all.map(|(id, rows)| {
        let rows = text::counted(rows, "row");
        ("Key", format!("{id} encrypts {rows}{}", place(id)))
    })
    .collect()
}

fn facts(status: &Status) -> [(&'static str, String); 10] {
    let role = if status.standby { "standby" } else { "primary" };
    let format = match (status.format, status.missing_indexes.as_slice()) {
        (0, _) => format!("NeoGraph's own; `neograph-pg migrate` upgrades it to {FORMAT_VERSION}"),
        (format, _) if status.migration_due => format!(
            "{format}, but a function or trigger is missing, disabled or out of date; run \
             `neograph-pg migrate`"
        ),
        (format, []) => format.to_string(),
        (format, missing) => format!(
            "{format}, without {}; `neograph-pg migrate` builds what is missing, on a connection \
             with no pooler",
            missing.join(", ")
        ),
    };
    let table = |rows, bytes| format!("{} in {}", HumanCount(rows), HumanBytes(bytes));
    let (compact, encrypted) = (status.compact_checkpoints, status.encrypted_checkpoints);
    let mut storage = format!(
        "{} compatible, {} compact",
        HumanCount(status.checkpoints - compact - encrypted),
        HumanCount(compact)
    );
    if encrypted > 0 {
        storage += &format!(", {} encrypted", HumanCount(encrypted));
    }
    let checkpoints = table(status.checkpoints, status.checkpoint_bytes);
    let mut jobs = format!("{} queued or running", HumanCount(status.open_jobs));
    if let Some(age) = status.oldest_job_ms {
        let age = Duration::from_millis(age.try_into().unwrap_or(0));
        jobs += &format!(", the oldest for {}", HumanDuration(age));
    }
    if status.set_aside_jobs > 0 {
        jobs += &format!("; {} set aside", HumanCount(status.set_aside_jobs));
    }
    [
        (
            "Server",
            format!("PostgreSQL {}, {role}", status.server_version),
        ),
        ("TLS", status.tls.as_deref().unwrap_or("off").to_owned()),
        ("Database", status.database.clone()),
        ("Schema", status.schema.clone()),
        ("Format", format),
        ("Threads", HumanCount(status.threads).to_string()),
        ("Checkpoints", format!("{checkpoints} ({storage})")),
        ("Values", table(status.values, status.value_bytes)),
        (
            "Pending writes",
            table(status.pending_writes, status.pending_write_bytes),
        ),
        ("Jobs", jobs),
    ]
}
