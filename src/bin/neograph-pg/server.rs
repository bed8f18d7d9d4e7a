//! Which server and keys to use, and the two ways to open it.

use neograph_pg::{Access, Options, Storage, Store, ThreadQuery};

use crate::args::Connection;
use crate::failure::{Exit, Outcome};
use crate::key_file;

pub struct Server {
    url: String,
    pub options: Options,
}

impl Server {
    /// Reads the key file, which happens only here because the file may be a pipe.
    pub fn new(args: Connection) -> Outcome<Self> {
        let keys = args.key_file.as_deref().map(key_file::read).transpose()?;
        let options = Options {
            pool_size: 1,
            keys: keys.unwrap_or_default(),
            accept_plain: args.accept_plain,
            timeout: args.timeout,
            ..Options::default()
        };
        let url = args.url.unwrap_or_default();
        Ok(Self { url, options })
    }

    /// A store that never migrates or writes.
    pub fn reader(&self) -> Outcome<Store> {
        self.open(Access::ReadOnly, Storage::default())
    }

    /// A store that has created or upgraded the tables. It saves in `storage`, unless it has keys.
    pub fn writer(&self, storage: Storage) -> Outcome<Store> {
        self.open(Access::ReadWrite, storage)
    }

    /// Fails if `storage` needs a key and there is none.
    pub fn require_key_for(&self, storage: Storage) -> Outcome {
        if storage == Storage::Encrypted && self.options.keys.is_empty() {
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
        let mut options = self.options.clone();
        (options.access, options.storage) = (access, storage);
        Ok(Store::open(&self.url, options)?)
    }
}
