//! A database of a test's own.

use neograph_pg::{Access, Options, Storage, Store};

use super::pgbouncer::PgBouncer;

/// Made on the server that `NEOGRAPH_TEST_POSTGRES_URL` names, and dropped afterwards.
pub struct Database {
    name: String,
    /// With `NEOGRAPH_TEST_POOLED` set, stores reach the database through this.
    pooler: Option<PgBouncer>,
}

pub const BOTH_STORAGES: [Storage; 2] = [Storage::Compatible, Storage::Compact];

fn server_url() -> String {
    std::env::var("NEOGRAPH_TEST_POSTGRES_URL")
        .expect("NEOGRAPH_TEST_POSTGRES_URL is not set; run the tests with scripts/test")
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
        client(&server_url())
            .batch_execute(&format!("CREATE DATABASE {name} {clauses}"))
            .unwrap();
        let mut database = Self { name, pooler: None };
        if std::env::var_os("NEOGRAPH_TEST_POOLED").is_some() {
            database.pooler = Some(PgBouncer::to(&database.url(), 8));
        }
        database
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn url(&self) -> String {
        with_settings(&server_url(), &format!("dbname={}", self.name))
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
        Store::open(
            self.pooler.as_ref().map_or(&url, |pooler| pooler.url()),
            options,
        )
        .unwrap()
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
        let mut server = client(&server_url());
        let end_sessions =
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = $1";
        let _ = server.execute(end_sessions, &[name]);
        let _ = server.batch_execute(&format!("DROP DATABASE {name}"));
    }
}
