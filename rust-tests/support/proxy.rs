//! A loopback proxy that counts, delays, holds and cuts what passes between a store and a server.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::database::with_settings;

/// The server's `ReadyForQuery`, which ends a login.
const READY: &[u8] = b"Z\0\0\0\x05I";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Request,
    Reply,
}

/// Ends a connection once this many more bytes have gone this way.
pub type Cut = (Way, usize);

/// What has passed since logins ended.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    /// Indexed by [`Way`].
    pub bytes: [usize; 2],
    /// The times that a client spoke after the server had.
    pub round_trips: usize,
    pub cuts: usize,
}

struct Link {
    /// In order of arrival.
    number: u64,
    client: TcpStream,
    server: TcpStream,
    /// Who spoke last, once the login is over.
    last: Mutex<Option<Way>>,
}

#[derive(Default)]
struct State {
    links: Vec<Weak<Link>>,
    accepted: u64,
    /// For each way, nothing moves on the links with lower numbers.
    held_below: [u64; 2],
    holding: usize,
    delay: Duration,
    cut: Option<Cut>,
    later_cuts: Option<Box<dyn Iterator<Item = Cut> + Send>>,
    traffic: Traffic,
    refusing: bool,
    patient: bool,
    stopped: bool,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    released: Condvar,
}

pub struct Proxy {
    shared: Arc<Shared>,
    port: u16,
    url: String,
}

/// The host and port that `url` names. Those of a [`redirect`] come last.
pub fn tcp_address(url: &str) -> (String, u16) {
    let config: postgres::Config = url.parse().unwrap();
    let Some(postgres::config::Host::Tcp(host)) = config.get_hosts().last() else {
        panic!("the test server's URL must name a TCP host; run the tests with scripts/test");
    };
    (host.clone(), *config.get_ports().last().unwrap_or(&5432))
}

/// `url`, but to a loopback port and without TLS.
pub fn redirect(url: &str, port: u16) -> String {
    with_settings(url, &format!("host=127.0.0.1&port={port}&sslmode=disable"))
}

/// Cuts without end, each after up to `span` bytes.
pub fn random_cuts(seed: u64, span: usize) -> impl Iterator<Item = Cut> + Send {
    let mut random = fastrand::Rng::with_seed(seed);
    std::iter::repeat_with(move || {
        let way = random.choice([Way::Request, Way::Reply]).unwrap();
        (way, random.usize(..span))
    })
}

impl Proxy {
    pub fn to(url: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (shared, target) = (Arc::<Shared>::default(), tcp_address(url));
        let acceptor = Arc::clone(&shared);
        thread::spawn(move || acceptor.accept(&listener, &target));
        let url = redirect(url, port);
        Self { shared, port, url }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The traffic since the last call.
    pub fn take_traffic(&self) -> Traffic {
        std::mem::take(&mut self.shared.state.lock().traffic)
    }

    /// Makes these cuts one after another, in place of any that were planned. Logins are spared.
    pub fn cut(&self, cuts: impl IntoIterator<Item = Cut, IntoIter: Send + 'static>) {
        let (mut state, mut cuts) = (self.shared.state.lock(), cuts.into_iter());
        state.cut = cuts.next();
        state.later_cuts = Some(Box::new(cuts));
    }

    /// Keeps back what goes this way on the connections that are open now, their ends included.
    pub fn hold(&self, way: Way) {
        let mut state = self.shared.state.lock();
        state.held_below[way as usize] = state.accepted;
    }

    /// Keeps back everything, on later connections too.
    pub fn hold_all(&self) {
        self.shared.state.lock().held_below = [u64::MAX; 2];
    }

    /// Whether anything is being kept back.
    pub fn is_holding(&self) -> bool {
        self.shared.state.lock().holding > 0
    }

    /// Delivers what was kept back.
    pub fn release(&self) {
        self.shared.state.lock().held_below = [0; 2];
        self.shared.released.notify_all();
    }

    /// Delivers the requests that were kept back, but their clients' hanging up only once the server
    /// has answered. A pooler would otherwise drop them unread.
    pub fn deliver_and_await_answers(&self) {
        self.shared.state.lock().patient = true;
        self.release();
    }

    /// Adds this much to each round trip.
    pub fn delay(&self, delay: Duration) {
        self.shared.state.lock().delay = delay;
    }

    /// Whether to hang up on new connections.
    pub fn refuse(&self, refusing: bool) {
        self.shared.state.lock().refusing = refusing;
    }

    /// Hangs up on every client. What they have sent still reaches the server.
    pub fn hang_up(&self) {
        for link in self.shared.links() {
            let _ = link.client.shutdown(Shutdown::Both);
        }
    }

    /// The connections that either side still has open.
    pub fn connections(&self) -> usize {
        self.shared.links().len()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state.lock().stopped = true;
        for link in self.shared.links() {
            let _ = link.server.shutdown(Shutdown::Both);
        }
        self.hang_up();
        self.release();
        // Wakes the thread that accepts.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

impl Shared {
    fn links(&self) -> Vec<Arc<Link>> {
        let state = self.state.lock();
        state.links.iter().filter_map(Weak::upgrade).collect()
    }

    fn accept(self: Arc<Self>, listener: &TcpListener, target: &(String, u16)) {
        for client in listener.incoming().flatten() {
            let mut state = self.state.lock();
            if state.stopped {
                return;
            }
            let server = (!state.refusing).then(|| TcpStream::connect(target));
            let Some(Ok(server)) = server else { continue };
            let _ = client.set_nodelay(true).and(server.set_nodelay(true));
            let link = Arc::new(Link {
                number: state.accepted,
                client,
                server,
                last: Mutex::default(),
            });
            state.accepted += 1;
            state.links.retain(|link| link.strong_count() > 0);
            state.links.push(Arc::downgrade(&link));
            for way in [Way::Request, Way::Reply] {
                let (shared, link) = (Arc::clone(&self), Arc::clone(&link));
                thread::spawn(move || shared.pump(&link, way));
            }
        }
    }

    fn pump(&self, link: &Link, way: Way) {
        let (mut from, mut to) = match way {
            Way::Request => (&link.client, &link.server),
            Way::Reply => (&link.server, &link.client),
        };
        let mut buffer = vec![0; 64 << 10];
        loop {
            let len = from.read(&mut buffer).unwrap_or(0);
            let mut state = self.state.lock();
            state.holding += 1;
            self.released.wait_while(&mut state, |state| {
                link.number < state.held_below[way as usize]
            });
            state.holding -= 1;
            if len == 0 && way == Way::Request && state.patient {
                let unanswered = |_: &mut State| *link.last.lock() == Some(Way::Request);
                (self.released).wait_while_for(&mut state, unanswered, Duration::from_secs(5));
            }
            let (cut, delay) = (state.pass(link, way, &buffer[..len]), state.delay);
            drop(state);
            self.released.notify_all();
            if way == Way::Reply {
                thread::sleep(delay);
            } else if cut.is_some() {
                // First, or the reply to a whole request could slip through.
                let _ = link.client.shutdown(Shutdown::Both);
            }
            let written = to.write_all(&buffer[..cut.unwrap_or(len)]);
            if len == 0 || cut.is_some() || written.is_err() {
                let _ = to.shutdown(Shutdown::Write);
                return;
            }
        }
    }
}

impl State {
    /// Counts `data`. If the connection is to be cut, says how much of it gets through.
    fn pass(&mut self, link: &Link, way: Way, data: &[u8]) -> Option<usize> {
        let mut last = link.last.lock();
        if last.is_none() || data.is_empty() {
            *last = last.or(data.ends_with(READY).then_some(way));
            return None;
        }
        let turned = last.replace(way) != Some(way);
        self.traffic.round_trips += usize::from(turned && way == Way::Request);
        self.traffic.bytes[way as usize] += data.len();
        let (_, left) = self.cut.as_mut().filter(|(cut_way, _)| *cut_way == way)?;
        if *left > data.len() {
            *left -= data.len();
            return None;
        }
        let through = *left;
        self.cut = self.later_cuts.as_mut().and_then(Iterator::next);
        self.traffic.cuts += 1;
        Some(through)
    }
}
