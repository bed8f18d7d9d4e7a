//! Which server to use, and the two ways to open it.

use std::time::Duration;

use clap::Args;
use neograph_pg::{Access, Options, Store, ThreadQuery};

use crate::failure::Outcome;

#[derive(Args)]
#[command(next_help_heading = "Connection")]
pub struct Server {
    /// A PostgreSQL URI or keyword=value string [default: the PG* variables]
    #[arg(long, global = true)]
    url: Option<String>,
    /// The longest wait for a connection, a listing or one batch
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s")]
    #[arg(value_parser = crate::args::duration)]
    timeout: Duration,
}

impl Server {
    /// A store that never migrates or writes.
    pub fn reader(&self) -> Outcome<Store> {
        self.open(Access::ReadOnly)
    }

    /// A store that has created or upgraded the tables.
    pub fn writer(&self) -> Outcome<Store> {
        self.open(Access::ReadWrite)
    }

    /// A reader of tables that are known to exist, so that a writer opened next does not create
    /// them in a database that was named by mistake.
    pub fn checked_reader(&self) -> Outcome<Store> {
        let store = self.reader()?;
        let nothing = ThreadQuery {
            limit: 0,
            ..ThreadQuery::default()
        };
        store.threads(nothing).wait()?;
        Ok(store)
    }

    fn open(&self, access: Access) -> Outcome<Store> {
        let options = Options {
            pool_size: 1,
            access,
            timeout: self.timeout,
            ..Options::default()
        };
        Ok(Store::open(self.url.as_deref().unwrap_or(""), options)?)
    }
}
