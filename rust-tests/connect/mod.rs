//! Connection strings, with libpq as the oracle. `transport.rs` needs the crate's internals, so it
//! is built with the unit tests.

mod files;
mod generated;
mod hosts;
mod oracle;
mod site;
mod table;
mod tls;
