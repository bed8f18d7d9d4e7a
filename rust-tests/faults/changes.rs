//! Every call that changes threads has the same promises. Each test here runs over all of them.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::io::Cursor;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use neograph_pg::{
    BudgetChange, Call, Claim, Decision, DeleteOptions, ErrorKind, ExpireOptions, Json,
    PruneOptions, Result, Storage, Store, SubmitOptions,
};

use super::stage::*;
use crate::maintenance::age;
use crate::runs::export;
use crate::support::cluster::wait_until;
use crate::support::database::Database;
use crate::support::pgbouncer::PgBouncer;
use crate::support::proxy::{Proxy, Way};
use crate::support::records::{json, pending_write, save_all};

/// By the names that an observer is told.
const CHANGES: [&str; 15] = [
    "save",
    "put_writes",
    "clear_writes",
    "delete_thread",
    "change_budget",
    "delete",
    "expire",
    "prune",
    "convert",
    "import",
    "drop_schema",
    "submit",
    "set_labels",
    "retry_job",
    "cancel_job",
];

/// These write too, but nothing of a thread, and repeating them changes nothing.
const OTHER_WRITES: [&str; 5] = [
    "claim",
    "check_claim",
    "renew_claims",
    "release_claim",
    "distribute",
];

/// These change the long-term memory, which claims do not guard. `memory/faults.rs` tests them.
const MEMORY_WRITES: [&str; 3] = ["put_item", "delete_item", "delete_namespace"];

/// A call's result as text, once it has ended.
type Answer = Receiver<Result<String>>;

fn begin<T: Debug + Send + 'static>(call: Call<T>) -> Answer {
    let (sender, answer) = mpsc::channel();
    call.start(move |result| drop(sender.send(result.map(|value| format!("{value:?}")))));
    answer
}

fn result(answer: Answer) -> Result<String> {
    answer.recv_timeout(Duration::from_secs(60)).unwrap()
}

/// Leaves only the thread "t", idle and with two checkpoints, unless the change is to import it.
/// Returns its export.
fn set_up(database: &Database, store: &Store, change: &str) -> String {
    store.drop_schema().wait().unwrap();
    database.execute(
        "TRUNCATE neograph_checkpoint_managed_budget_heads,
            neograph_checkpoint_managed_budget_obligations",
    );
    save_all(store, [step("t", 0)]);
    fill(store, "t");
    age(database);
    if change.ends_with("_job") {
        database.execute(
            "INSERT INTO neograph_pg_jobs (thread_id, job_id, state, content, submitted_us)
            VALUES ('t', 'job', 'set_aside', '1', 1)",
        );
    }
    let exported = export(store);
    if change == "import" {
        store.delete_thread("t").wait().unwrap();
    }
    exported
}

fn start_change(store: &Store, change: &str, exported: &str) -> Answer {
    match change {
        "save" => begin(store.save(step("t", 2))),
        "put_writes" => begin(store.put_writes("t", "parent", pending_write("second", "2"))),
        "clear_writes" => begin(store.clear_writes("t", "parent")),
        "delete_thread" => begin(store.delete_thread("t")),
        "change_budget" => {
            let change = BudgetChange {
                thread_id: "t".into(),
                ..BudgetChange::default()
            };
            // Each time that it takes effect, the head grows.
            begin(store.change_budget(change, |journal| {
                let head = Json::parse(format!("[{}]", journal.head))?;
                let effect = Json::default();
                Ok(Decision { head, effect })
            }))
        }
        "delete" => {
            let options = DeleteOptions {
                prefix: Some("t".into()),
                ..DeleteOptions::default()
            };
            begin(store.delete(options, drop))
        }
        "expire" => {
            let options = ExpireOptions {
                idle: Duration::from_secs(3600),
                ..ExpireOptions::default()
            };
            begin(store.expire(options, drop))
        }
        "prune" => {
            let options = PruneOptions {
                keep_last: 1,
                ..PruneOptions::default()
            };
            begin(store.prune(options, drop))
        }
        "convert" => begin(store.convert(Storage::Compact, drop)),
        "import" => begin(store.import(Cursor::new(exported.to_owned()), |_, _| ())),
        "drop_schema" => begin(store.drop_schema()),
        "submit" => {
            let options = SubmitOptions {
                key: Some("key".into()),
                at: None,
            };
            begin(store.submit("t", json("1"), options))
        }
        "set_labels" => begin(store.set_labels("t", json(r#"{"a":1}"#))),
        "retry_job" => begin(store.retry_job("t", "job")),
        "cancel_job" => begin(store.cancel_job("t", "job")),
        _ => unreachable!("{change} is listed and cannot be started"),
    }
}

/// Loses the reply to each change's commit, and has another store act before the retry. The change
/// must end as if undisturbed, and undo nothing of what the other did.
fn check_retry_after(meanwhile: impl Fn(&Store) -> Option<Claim>) {
    let database = Database::new();
    let (pooler, other) = (PgBouncer::to(&database.url(), 3), database.store());
    // Stops whatever records a receipt, when only its commit is left. It must not give way.
    let wait = "SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock_shared(1, 1)";
    at_commit(&database, "neograph_pg_receipts", wait);
    for url in [&*database.url(), pooler.url()] {
        let proxy = Proxy::to(url);
        let store = open(proxy.url(), 1);
        for change in CHANGES {
            let exported = set_up(&database, &other, change);
            let undisturbed = result(start_change(&store, change, &exported)).unwrap();

            set_up(&database, &other, change);
            // A save that rested on the thread as it was before would first be refused as stale.
            store.load_latest("t").wait().unwrap();
            let commits = Lock::take(&database, "SELECT pg_advisory_xact_lock(1, 1)");
            let answer = start_change(&store, change, &exported);
            wait_for_blocked(&database, 1);
            proxy.hold(Way::Reply);
            drop(commits);
            wait_until("its reply is on the way", || proxy.is_holding());
            let claim = meanwhile(&other);
            let expected = export(&other);
            proxy.hang_up();
            assert_eq!(result(answer).unwrap(), undisturbed, "{change}");
            proxy.release();
            assert_eq!(export(&other), expected, "{change}");
            claim.inspect(|claim| claim.check().wait().expect(change));
        }
    }
}

#[test]
fn a_retry_takes_effect_once_and_reports_the_true_counts() {
    check_retry_after(|_| None);
}

#[test]
fn a_retry_does_not_erase_what_another_store_wrote_and_claimed_in_between() {
    check_retry_after(|other| {
        let claim = other.claim("t", Default::default()).wait().unwrap();
        save_all(other, [step("t", 3)]);
        let put = other.put_writes("t", "parent", pending_write("other", "3"));
        put.wait().unwrap();
        Some(claim)
    });
}

#[test]
fn a_retry_does_not_revive_what_another_store_erased_in_between() {
    check_retry_after(|other| {
        other.delete_thread("t").wait().unwrap();
        None
    });
}

#[test]
fn a_retry_does_not_become_the_latest_after_another_store_saved_and_pruned() {
    check_retry_after(|other| {
        save_all(other, [step("t", 3)]);
        result(start_change(other, "prune", "")).unwrap();
        None
    });
}

#[test]
fn a_holder_that_has_lost_its_claim_changes_nothing() {
    let database = Database::new();
    let (store, other) = (database.store(), database.store());
    // Whoever submits a job is not the holder, although the two may share a store.
    for change in CHANGES.into_iter().filter(|it| *it != "submit") {
        let _lost = store.claim("t", Default::default()).wait().unwrap();
        // This erases the thread, which ends the claim. Its successor then fills it.
        let exported = set_up(&database, &other, change);
        let before = export(&other);
        let error = result(start_change(&store, change, &exported)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict, "{change}: {error}");
        assert_eq!(export(&other), before, "{change}");
    }
}

#[test]
fn upkeep_gives_way_to_a_user_s_redaction_and_both_finish() {
    let database = Database::new();
    // Should the two wait for each other, the server would fail the user's statement.
    let name = database.name();
    database.execute(&format!(
        "ALTER DATABASE {name} SET deadlock_timeout = '1h'"
    ));
    let store = database.store();
    for change in ["delete_thread", "delete", "expire", "prune", "convert"] {
        let exported = set_up(&database, &store, change);
        let undisturbed = result(start_change(&store, change, &exported)).unwrap();

        set_up(&database, &store, change);
        let mut user = database.client();
        // A redaction locks its rows before its trigger asks for their thread's lock.
        let lock_rows = "BEGIN; SET LOCAL deadlock_timeout = '20s';
            SELECT FROM neograph_checkpoint_blobs FOR UPDATE";
        user.batch_execute(lock_rows).unwrap();
        let answer = start_change(&store, change, &exported);
        wait_for_blocked(&database, 1);
        let redact = "UPDATE neograph_checkpoint_blobs SET blob_data = '\"XXXX\"'; COMMIT";
        user.batch_execute(redact).expect(change);
        assert_eq!(result(answer).unwrap(), undisturbed, "{change}");
        let left = contents(&store, "t").0;
        let is_redacted =
            |it: &neograph_pg::Checkpoint| it.channel_values.channel("n") == Some("\"XXXX\"");
        assert!(left.iter().all(is_redacted), "{change}");
    }
}

/// The names of the calls that a source file makes, if any of them writes.
fn named_in_writing_files(folder: &Path, names: &mut BTreeSet<String>) {
    for path in std::fs::read_dir(folder)
        .unwrap()
        .map(|it| it.unwrap().path())
    {
        if path.is_dir() {
            named_in_writing_files(&path, names);
            continue;
        }
        let source = std::fs::read_to_string(&path).unwrap();
        // Each call is made by one method, which names it last.
        for method in source.split(" fn ") {
            let ways_to_write = [
                "Intent::Writes",
                "self.write(",
                "Call::write(",
                "self.remove(",
            ];
            let name = method.split(".named(\"").nth(1);
            if let Some(name) = name.filter(|_| ways_to_write.iter().any(|it| method.contains(it)))
            {
                names.extend(name.split('"').next().map(str::to_owned));
            }
        }
    }
}

#[test]
fn no_call_that_writes_is_left_out_of_these_tests() {
    let mut names = BTreeSet::new();
    named_in_writing_files(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("src"),
        &mut names,
    );
    let listed = CHANGES.into_iter().chain(OTHER_WRITES).map(str::to_owned);
    let listed = listed.chain(MEMORY_WRITES.map(str::to_owned));
    assert_eq!(names, listed.collect());
}
