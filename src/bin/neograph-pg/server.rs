//! Which server and keys to use, and the two ways to open it.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use neograph_pg::{Access, Key, Options, Storage, Store, ThreadQuery};

use crate::failure::{Exit, Outcome};
use crate::key_file;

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
    /// A file with one key in hex on each line. The first encrypts, and any decrypts
    #[arg(long, global = true, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// With keys, also read rows that are not encrypted
    #[arg(long, global = true)]
    pub accept_plain: bool,
    /// Read once, because the file may be a pipe.
    #[arg(skip)]
    keys: OnceCell<Vec<Key>>,
}

impl Server {
    /// A store that never migrates or writes.
    pub fn reader(&self) -> Outcome<Store> {
        self.open(Access::ReadOnly, Storage::default())
    }

    /// A store that has created or upgraded the tables.
    pub fn writer(&self) -> Outcome<Store> {
        self.writer_in(Storage::default())
    }

    /// Such a store that saves in `storage`, unless it has keys.
    pub fn writer_in(&self, storage: Storage) -> Outcome<Store> {
        self.open(Access::ReadWrite, storage)
    }

    pub fn keys(&self) -> Outcome<&[Key]> {
        if let (None, Some(path)) = (self.keys.get(), &self.key_file) {
            let _ = self.keys.set(key_file::read(path)?);
        }
        Ok(self.keys.get_or_init(Vec::new))
    }

    /// Fails if `storage` needs a key and there is none.
    pub fn require_key_for(&self, storage: Storage) -> Outcome {
        if storage == Storage::Encrypted && self.keys()?.is_empty() {
            return Err(Exit::Key.because("encrypting needs a key; give one with --key-file"));
        }
        Ok(())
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

    fn open(&self, access: Access, storage: Storage) -> Outcome<Store> {
        let options = Options {
            pool_size: 1,
            access,
            storage,
            keys: self.keys()?.to_vec(),
            accept_plain: self.accept_plain,
            timeout: self.timeout,
            ..Options::default()
        };
        Ok(Store::open(self.url.as_deref().unwrap_or(""), options)?)
    }
}
