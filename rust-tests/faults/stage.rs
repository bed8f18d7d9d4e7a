//! Ways to put a store in a given spot, and to see where it is.

use std::time::{Duration, Instant};

use neograph_pg::{Call, Checkpoint, Error, ErrorKind, Options, PendingWrite, Result, Store};
use nix::unistd::Pid;
use postgres::Client;

use crate::support::cluster::{Cluster, wait_until};
use crate::support::database::Database;
use crate::support::records::{checkpoint, list, pending_write, save_all};
use crate::support::started::{Started, start};

/// The timeout of the stores whose calls are all meant to run out of time.
pub const SHORT: Duration = Duration::from_secs(1);

/// The timeout of the stores that have both calls that run out of time and calls that succeed. A
/// probe of a connection gets a tenth of it, which has to be enough on a busy machine.
pub const IMPATIENT: Duration = Duration::from_secs(3);

/// The other sessions on the current database.
pub const OTHERS: &str = "FROM pg_stat_activity WHERE datname = current_database() \
    AND backend_type = 'client backend' AND pid <> pg_backend_pid()";

pub fn sized(pool_size: usize) -> Options {
    Options {
        pool_size,
        // Longer than any test waits, so that no deadline can do the work of what is tested.
        timeout: Duration::from_secs(600),
        ..Options::default()
    }
}

pub fn open(url: &str, pool_size: usize) -> Store {
    Store::open(url, sized(pool_size)).unwrap()
}

/// A store with the [`IMPATIENT`] timeout. The tables are made without it.
pub fn open_impatient(url: &str, pool_size: usize) -> Store {
    drop(open(url, 1));
    let options = Options {
        timeout: IMPATIENT,
        ..sized(pool_size)
    };
    Store::open(url, options).unwrap()
}

#[track_caller]
pub fn fails<T>(result: Result<T>, kind: ErrorKind) -> Error {
    let error = result.map(drop).expect_err("the call should fail");
    assert_eq!(error.kind(), kind, "{error}");
    error
}

/// Checks that `call` is ended by one deadline of [`SHORT`].
#[track_caller]
pub fn times_out<T>(call: impl FnOnce() -> Result<T>) -> Error {
    times_out_after(SHORT, call)
}

/// Checks that `call` is ended by one deadline of `timeout`, which covers all its attempts: it is
/// over before a second deadline could be. A call in the queue gives up with a tenth of its time left.
#[track_caller]
pub fn times_out_after<T>(timeout: Duration, call: impl FnOnce() -> Result<T>) -> Error {
    let start = Instant::now();
    let error = fails(call(), ErrorKind::Timeout);
    let took = start.elapsed();
    assert!(
        (timeout * 9 / 10..timeout * 2).contains(&took),
        "it took {took:?}"
    );
    assert!(
        error.to_string().contains(&format!("within {timeout:?}")),
        "{error}"
    );
    error
}

/// The checkpoint `<thread>-<step>`, with one channel.
pub fn step(thread_id: &str, step: u64) -> Checkpoint {
    let id = format!("{thread_id}-{step}");
    checkpoint(thread_id, &id, &[("n", step, &step.to_string())])
}

/// Starts a save of each thread's first step.
pub fn start_saves<const N: usize>(store: &Store, thread_ids: [&str; N]) -> [Started<()>; N] {
    thread_ids.map(|thread_id| start(store.save(step(thread_id, 1))))
}

/// Ends the stores' sessions on `client`'s database, and says how many there were.
pub fn kill_backends(client: &mut Client) -> usize {
    let ours = "application_name = 'neograph-pg'";
    let kill = format!("SELECT pid, pg_terminate_backend(pid) {OTHERS} AND {ours}");
    let rows = client.query(&kill, &[]).unwrap();
    let pids: Vec<i32> = rows.iter().map(|row| row.get(0)).collect();
    let left = format!("SELECT {OTHERS} AND pid = ANY ($1)");
    wait_until("the sessions end", || {
        client.query(&left, &[&pids]).unwrap().is_empty()
    });
    pids.len()
}

pub fn wait_for_sessions(database: &Database, condition: &str, count: usize) {
    let (mut client, sql) = (
        database.client(),
        format!("SELECT {OTHERS} AND {condition}"),
    );
    wait_until(&format!("{count} sessions have {condition}"), || {
        client.query(&sql, &[]).unwrap().len() == count
    });
}

pub fn wait_for_blocked(database: &Database, count: usize) {
    wait_for_sessions(database, "wait_event_type = 'Lock'", count);
}

/// Another client's open transaction. Dropping it frees its locks.
pub struct Lock {
    _session: Client,
}

impl Lock {
    pub fn take(database: &Database, sql: &str) -> Self {
        let mut client = database.client();
        client.batch_execute(&format!("BEGIN; {sql}")).unwrap();
        Self { _session: client }
    }

    /// The lock that every writer of a thread takes.
    pub fn thread(database: &Database, thread_id: &str) -> Self {
        let sql = format!("SELECT pg_advisory_xact_lock(hashtextextended('{thread_id}', 0))");
        Self::take(database, &sql)
    }

    /// Blocks reads as well as writes.
    pub fn tables(database: &Database) -> Self {
        Self::take(database, "LOCK neograph_checkpoints")
    }

    /// Stops saves when all their rows are written and only the commit is left.
    pub fn commits(database: &Database) -> Self {
        // A statement that carries several writes would give up the wait.
        let wait = "SET LOCAL lock_timeout = 0; PERFORM pg_advisory_xact_lock_shared(1, 1)";
        at_commit(database, "neograph_checkpoints", wait);
        Self::take(database, "SELECT pg_advisory_xact_lock(1, 1)")
    }
}

/// Runs PL/pgSQL `statements` for each changed row of `table`, as its transaction commits.
pub fn at_commit(database: &Database, table: &str, statements: &str) {
    database.execute(&format!(
        "CREATE OR REPLACE FUNCTION at_commit() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN {statements}; RETURN NULL; END $$;
        DROP TRIGGER IF EXISTS at_commit ON {table};
        CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT OR UPDATE OR DELETE ON {table}
        INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION at_commit()"
    ));
}

/// Keeps the only connection of a store busy, so that later calls gather in its queue.
pub struct Plug(Lock, Started<()>);

impl Plug {
    pub fn new(database: &Database, store: &Store) -> Self {
        let lock = Lock::thread(database, "plug");
        let call = start(store.clear_writes("plug", "none"));
        wait_for_blocked(database, 1);
        Self(lock, call)
    }

    pub fn pull(self) {
        drop(self.0);
        self.1.result().unwrap();
    }
}

/// A thread's checkpoints, and the pending writes after `parent`.
pub type Contents = (Vec<Checkpoint>, Vec<PendingWrite>);

pub fn contents(store: &Store, thread_id: &str) -> Contents {
    let writes = store.get_writes(thread_id, "parent").wait().unwrap();
    (list(store, thread_id), writes)
}

/// Gives a thread one checkpoint and one pending write.
pub fn fill(store: &Store, thread_id: &str) -> Contents {
    let write = pending_write("first", "1");
    let put = store.put_writes(thread_id, "parent", write.clone());
    put.wait().unwrap();
    (save_all(store, [step(thread_id, 1)]), vec![write])
}

/// Has the store's connection prepare its writes, so that the next request is the write itself.
pub fn prepare_writes(store: &Store) {
    for write in Write::ALL {
        let (call, _) = write.on(store, "scratch", &Contents::default());
        call.wait().unwrap();
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Write {
    Save,
    Put,
    Clear,
    Delete,
}

impl Write {
    pub const ALL: [Self; 4] = [Self::Save, Self::Put, Self::Clear, Self::Delete];

    /// The call, and what it makes of a thread that holds `before`.
    pub fn on(self, store: &Store, thread_id: &str, before: &Contents) -> (Call<()>, Contents) {
        let mut after = before.clone();
        let call = match self {
            Self::Save => {
                after.0.insert(0, step(thread_id, 2));
                store.save(step(thread_id, 2))
            }
            Self::Put => {
                after.1.push(pending_write("second", "2"));
                store.put_writes(thread_id, "parent", pending_write("second", "2"))
            }
            Self::Clear => {
                after.1.clear();
                store.clear_writes(thread_id, "parent")
            }
            Self::Delete => {
                after = Contents::default();
                store.delete_thread(thread_id)
            }
        };
        (call, after)
    }
}

pub fn postmaster(server: &Cluster) -> Pid {
    let file = std::fs::read_to_string(server.data_dir().join("postmaster.pid")).unwrap();
    Pid::from_raw(file.lines().next().unwrap().parse().unwrap())
}
