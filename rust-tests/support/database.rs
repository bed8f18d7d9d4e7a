//! A database of a test's own.

use neograph_pg::{Access, Options, Storage, Store};

use super::pgbouncer::PgBouncer;

/// Made on the server that `NEOGRAPH_TEST_POSTGRES_URL` names, and dropped afterwards.
pub struct Database {
    name: String,
    /// With `NEOGRAPH_TEST_POOLED` set, stores reach the database through this.
    pooler: Option<PgBouncer>,
    /// Whether a store that may write distributes the tables as it opens.
    distributes: bool,
}

pub const BOTH_STORAGES: [Storage; 2] = [Storage::Compatible, Storage::Compact];

/// Turns the triggers off for the statements that are sent with it, on Citus's workers too.
pub const SILENTLY: &str = "DO $$ BEGIN
    SET LOCAL citus.propagate_set_commands = 'local';
    SET LOCAL session_replication_role = replica;
END $$;";

fn server_url() -> String {
    std::env::var("NEOGRAPH_TEST_POSTGRES_URL")
        .expect("NEOGRAPH_TEST_POSTGRES_URL is not set; run the tests with scripts/test")
}

/// With `NEOGRAPH_TEST_CITUS_WORKERS` set, the server is a Citus coordinator, and these are its
/// workers.
fn worker_urls() -> Vec<String> {
    let urls = std::env::var("NEOGRAPH_TEST_CITUS_WORKERS").unwrap_or_default();
    urls.split_whitespace().map(str::to_owned).collect()
}

/// Makes a Citus cluster of one database on each of some servers.
pub fn join_cluster(coordinator: &str, workers: &[String]) {
    let address = |url: &str| {
        let sql = "SELECT host(inet_server_addr()), inet_server_port()";
        let mut node = client(url);
        node.batch_execute("CREATE EXTENSION IF NOT EXISTS citus")
            .unwrap();
        let row = node.query_one(sql, &[]).unwrap();
        (row.get::<_, String>(0), row.get::<_, i32>(1))
    };
    let mut first = client(coordinator);
    let (host, port) = address(coordinator);
    let sql = "SELECT citus_set_coordinator_host($1, $2)";
    first.execute(sql, &[&host, &port]).unwrap();
    let workers = Vec::from_iter(workers.iter().map(|url| address(url)));
    // Adding a node rewrites its roles, which all its databases share.
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    for (host, port) in workers {
        let sql = "SELECT citus_add_node($1, $2)";
        first.execute(sql, &[&host, &port]).unwrap();
    }
}

fn client(url: &str) -> postgres::Client {
    postgres::Client::connect(url, postgres::NoTls).expect("the test server should accept us")
}

/// `url` with more `keyword=value` settings, joined by `&` and percent-encoded.
pub fn with_settings(url: &str, settings: &str) -> String {
    let separator = if url.contains('?') { '&' } else { '?' };
    format!("{url}{separator}{settings}")
}

/// The defaults, with few connections, because many tests share the server.
pub fn options(storage: Storage) -> Options {
    Options {
        pool_size: 2,
        storage,
        ..Options::default()
    }
}

impl Database {
    pub fn new() -> Self {
        Self::with("")
    }

    /// `clauses` follow `CREATE DATABASE name`.
    pub fn with(clauses: &str) -> Self {
        let name = format!("test_{:016x}", fastrand::u64(..));
        let workers = worker_urls();
        for url in workers.iter().chain([&server_url()]) {
            let create = format!("CREATE DATABASE {name} {clauses}");
            client(url).batch_execute(&create).unwrap();
        }
        let mut database = Self {
            name,
            pooler: None,
            distributes: !workers.is_empty(),
        };
        if database.distributes {
            let workers = workers.iter().map(|url| database.on(url));
            join_cluster(&database.url(), &Vec::from_iter(workers));
        }
        if std::env::var_os("NEOGRAPH_TEST_POOLED").is_some() {
            database.pooler = Some(PgBouncer::to(&database.url(), 8));
        }
        database
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn url(&self) -> String {
        self.on(&server_url())
    }

    fn on(&self, server: &str) -> String {
        with_settings(server, &format!("dbname={}", self.name))
    }

    /// The view of what sessions are doing, on every server that has rows of this database.
    pub fn activity(&self) -> &str {
        match self.distributes {
            true => "citus_stat_activity",
            false => "pg_stat_activity",
        }
    }

    /// A superuser's session.
    pub fn client(&self) -> postgres::Client {
        client(&self.url())
    }

    pub fn execute(&self, sql: &str) {
        self.client().batch_execute(sql).unwrap();
    }

    /// The one `bigint` that `sql` gives.
    pub fn number(&self, sql: &str) -> i64 {
        self.client().query_one(sql, &[]).unwrap().get(0)
    }

    fn open(&self, options: Options) -> Store {
        let url = self.url();
        let url = self.pooler.as_ref().map_or(&*url, PgBouncer::url);
        let store = Store::open(url, options).unwrap();
        if self.distributes && store.options().access == Access::ReadWrite {
            store.distribute().wait().unwrap();
        }
        store
    }

    pub fn store(&self) -> Store {
        self.store_in(Storage::Compatible)
    }

    pub fn store_in(&self, storage: Storage) -> Store {
        self.open(options(storage))
    }

    pub fn read_only_store(&self) -> Store {
        let options = Options {
            access: Access::ReadOnly,
            ..options(Storage::Compatible)
        };
        self.open(options)
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.pooler = None;
        let name = &self.name;
        let end_sessions =
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1";
        for url in [server_url()].into_iter().chain(worker_urls()) {
            let mut server = client(&url);
            let _ = server.execute(end_sessions, &[name]);
            let _ = server.batch_execute(&format!("DROP DATABASE {name}"));
        }
    }
}
