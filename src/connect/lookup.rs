//! Host names to addresses, within a deadline.

use std::collections::HashMap;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::hosts::{Address, Host};
use super::leash::Leash;
use super::no_connection;
use crate::Result;

/// How soon a caller who waits for the resolver notices an interrupt.
const GLANCE: Duration = Duration::from_millis(10);

/// The system's resolver cannot be interrupted, so it runs on a thread. Callers share a lookup
/// that is under way, so a dead name server holds at most one thread for each host.
#[derive(Default)]
pub(super) struct Lookups(Mutex<HashMap<(String, u16), Arc<Lookup>>>);

#[derive(Default)]
struct Lookup {
    answer: Mutex<Option<Result<Vec<SocketAddr>>>>,
    answered: Condvar,
    thread: Mutex<Option<thread::JoinHandle<()>>>,
}

impl Lookups {
    pub(super) fn addresses(
        &self,
        host: &Host,
        leash: &Leash,
        limit: Option<Instant>,
    ) -> Result<Vec<Address>> {
        if let Some(address) = &host.address {
            return Ok(vec![address.clone()]);
        }
        let name = host.name.as_deref().unwrap_or_default();
        let found = leash
            .slack(limit)
            .map_err(no_connection)
            .and_then(|_| self.start(name, host.port))
            .and_then(|lookup| lookup.wait(leash, limit))
            .map_err(|error| {
                error.context(format_args!("{}:{}", name.escape_debug(), host.port))
            })?;
        Ok(found.into_iter().map(Address::Tcp).collect())
    }

    fn start(&self, name: &str, port: u16) -> Result<Arc<Lookup>> {
        let key = (name.to_owned(), port);
        let mut running = self.0.lock();
        running.retain(|_, lookup| lookup.answer.lock().is_none());
        if let Some(lookup) = running.get(&key) {
            return Ok(lookup.clone());
        }
        let lookup = Arc::new(Lookup::default());
        let (shared, question) = (lookup.clone(), key.clone());
        let thread = thread::Builder::new()
            .name("neograph-pg-dns".into())
            .spawn(move || {
                let answer = question.to_socket_addrs();
                *shared.answer.lock() = Some(answer.map(Vec::from_iter).map_err(no_connection));
                shared.answered.notify_all();
            })
            .map_err(no_connection)?;
        *lookup.thread.lock() = Some(thread);
        running.insert(key, lookup.clone());
        Ok(lookup)
    }
}

impl Lookup {
    fn wait(&self, leash: &Leash, limit: Option<Instant>) -> Result<Vec<SocketAddr>> {
        let mut slot = self.answer.lock();
        let answer = loop {
            if let Some(answer) = slot.clone() {
                break answer;
            }
            leash
                .slack(limit)
                .map_err(|reason| no_connection(reason).context("looking up the name"))?;
            self.answered.wait_for(&mut slot, GLANCE);
        };
        drop(slot);
        if let Some(thread) = self.thread.lock().take() {
            let _ = thread.join();
        }
        answer
    }
}
