//! Deadlines, interrupts, cancelling and dropping, over every kind of socket.

use std::fs;
use std::io::{ErrorKind, IoSlice};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use postgres::types::Type;
use tokio::io::AsyncWriteExt;
use tokio::runtime::{Builder, Runtime};

use super::environment::Environment;
use super::hosts::hosts;
use super::leash::LeashTimer;
use super::settings::Settings;
use super::stream::Stream;
use super::{Connection, Connector, Leash, Preference, cancel, conninfo};
use crate::Error;
use certificates::Identity;
use cluster::{Cluster, as_server, free_port, wait_until};

#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../support/certificates.rs"]
mod certificates;
#[allow(dead_code, reason = "the suite uses the rest")]
#[path = "../support/cluster.rs"]
mod cluster;

const SLEEP: &str = "SELECT pg_sleep(600)";

fn connector(conninfo: &str) -> Connector {
    let environment = Environment::new([("HOME".into(), "/nonexistent".into())]);
    Connector::in_environment(&format!("user=postgres {conninfo}"), &environment).unwrap()
}

fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

fn after(milliseconds: u64) -> Instant {
    Instant::now() + Duration::from_millis(milliseconds)
}

fn open(conninfo: &str) -> (Connection, Arc<Leash>) {
    let leash = Arc::default();
    let connection = connector(conninfo).connect(&leash, Preference::Writable);
    (connection.unwrap(), leash)
}

/// A server, and the strings that reach it over TCP, TLS and its Unix socket.
fn server() -> (Cluster, [String; 3]) {
    let identity = Identity::authority("server");

    let cluster = identity.serve(Cluster::builder()).start();
    let socket = format!("host={}", cluster.socket_dir().display());
    let ways = [
        "host=127.0.0.1 sslmode=disable",
        "host=localhost sslmode=require",
        &socket,
    ];
    let ways = ways.map(|way| format!("{way} port={}", cluster.port()));
    (cluster, ways)
}

fn wait_for_sleepers(cluster: &Cluster, count: i64) {
    let mut client = cluster.client();
    let query = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait_until("the statement starts or stops", || {
        client.query_one(query, &[]).unwrap().get::<_, i64>(0) == count
    });
}

fn backend(connection: &mut Connection) -> Pid {
    let [pid] = connection.ask("SELECT pg_backend_pid()").unwrap();
    Pid::from_raw(pid.parse().unwrap())
}

/// Sends more than the socket's buffers hold.
fn send_much(connection: &mut Connection) -> Result<i32, Error> {
    let much = vec![7u8; 16 << 20];
    let rows = connection
        .client
        .query_typed("SELECT length($1)", &[(&much, Type::BYTEA)])?;
    Ok(rows[0].get(0))
}

fn interrupt_and_cancel(cluster: &Cluster, conninfo: &str) {
    let (mut connection, leash) = open(conninfo);
    thread::scope(|scope| {
        scope.spawn(|| {
            wait_for_sleepers(cluster, 1);
            leash.abort(&super::no_connection("stop"));
        });
        let error = Error::from(connection.client.batch_execute(SLEEP).unwrap_err());
        assert!(error.to_string().ends_with("interrupted"), "{error}");
    });
    connection.cancel_statement(after(60_000));
    wait_for_sleepers(cluster, 0);
}

#[test]
fn an_interrupt_frees_the_caller_and_a_cancel_stops_the_statement() {
    let (cluster, ways) = server();
    for way in ways {
        interrupt_and_cancel(&cluster, &way);
    }
}

struct Pooler(Child);

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn a_cancel_stops_the_statement_through_pgbouncer() {
    let (cluster, _) = server();
    let (port, data) = (free_port(), cluster.data_dir());
    cluster.write("users", "\"postgres\" \"\"\n");
    cluster.write(
        "pooler.ini",
        format!(
            "[databases]\npostgres = host=127.0.0.1 port={}\n[pgbouncer]\npool_mode = transaction\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = trust\n\
             auth_file = users\nclient_tls_sslmode = allow\nclient_tls_key_file = server.key\n\
             client_tls_cert_file = server.crt\n",
            cluster.port()
        ),
    );
    let mut command = as_server(std::process::Command::new("pgbouncer"));
    let path = std::env::var("PATH").unwrap() + ":/usr/sbin";
    command
        .env("PATH", path)
        .current_dir(data)
        .arg("pooler.ini")
        .stderr(Stdio::null());
    let _pooler = Pooler(
        command
            .spawn()
            .expect("pgbouncer is missing: run scripts/test"),
    );
    wait_until("pgbouncer listens", || {
        TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    for mode in ["disable", "require"].repeat(5) {
        interrupt_and_cancel(
            &cluster,
            &format!("host=127.0.0.1 port={port} sslmode={mode}"),
        );
    }
}

#[test]
fn a_frozen_server_holds_neither_a_read_nor_a_write_nor_the_drop() {
    let (_cluster, ways) = server();
    for (way, writing) in ways.iter().flat_map(|way| [(way, false), (way, true)]) {
        let (mut connection, leash) = open(way);
        leash.arm(Some(after(600_000)));
        let pid = backend(&mut connection);
        kill(pid, Signal::SIGSTOP).unwrap();
        leash.arm(Some(after(100)));
        let error = if writing {
            send_much(&mut connection).err()
        } else {
            connection.ask::<1>("SELECT 1").err()
        };
        leash.arm(None);
        drop(connection);
        kill(pid, Signal::SIGCONT).unwrap();
        assert!(error.unwrap().to_string().ends_with("timed out"));
    }
}

#[test]
fn arming_forgets_an_earlier_deadline_and_interrupt() {
    let (_cluster, ways) = server();
    for way in ways {
        let (mut connection, leash) = open(&format!("{way} connect_timeout=2"));
        leash.arm(Some(after(500)));
        backend(&mut connection);
        leash.abort(&super::no_connection("stop"));
        leash.arm(Some(after(600_000)));
        connection
            .client
            .batch_execute("SELECT pg_sleep(0.7)")
            .unwrap();
        assert_eq!(send_much(&mut connection).unwrap(), 16 << 20);
        assert_eq!(connection.state.lock().limit, None);
    }
}

#[test]
fn dropping_an_idle_connection_says_goodbye() {
    let (cluster, ways) = server();
    for way in ways {
        let (mut connection, leash) = open(&way);
        // Inside a transaction the server logs a client that just hangs up.
        connection.client.batch_execute("BEGIN").unwrap();
        let pid = backend(&mut connection);
        leash.abort(&super::no_connection("stop"));
        drop(connection);
        wait_until("the backend ends", || kill(pid, None).is_err());
    }
    let log = cluster.log();
    assert!(!log.contains("unexpected EOF"), "{log}");
}

#[test]
fn writing_to_a_dead_socket_raises_no_sigpipe() {
    let (_cluster, ways) = server();
    // A blocked signal stays pending even though Rust programs ignore it.
    let sigpipe = SigSet::from(Signal::SIGPIPE);
    sigpipe.thread_block().unwrap();
    let pending = SignalFd::with_flags(&sigpipe, SfdFlags::SFD_NONBLOCK).unwrap();
    for way in ways {
        // The client reads first and would see the hang-up, so this writes to the stream itself.
        let route = open(&way).0.route.clone();
        runtime().block_on(async {
            let io = cancel::open(&route).await.unwrap();
            let mut stream = Stream::new(io, None, LeashTimer::new(Arc::default()), Arc::default());
            let nonsense = [IoSlice::new(&[0; 64]); 2];
            loop {
                match stream.write_vectored(&nonsense).await {
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                    Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
                    Ok(_) => {}
                }
            }
        });
        assert!(pending.read_signal().unwrap().is_none(), "{way}");
    }
}

#[test]
fn a_silent_host_leaves_time_for_the_next() {
    let cluster = Cluster::start();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let ports = format!("{},{}", silent.local_addr().unwrap().port(), cluster.port());
    let leash = Arc::new(Leash::default());
    leash.arm(Some(after(3000)));
    let connector = connector(&format!("host=127.0.0.1,127.0.0.1 port={ports}"));
    connector.connect(&leash, Preference::First).unwrap();
}

/// Whether a socket is connected to this port of the loopback address, or is sending it a SYN.
fn is_dialling(port: u16) -> bool {
    let sockets = std::fs::read_to_string("/proc/self/net/tcp").unwrap();
    let states = ["01", "02"].map(|state| format!(" 0100007F:{port:04X} {state} "));
    states.iter().any(|state| sockets.contains(state))
}

#[test]
fn connecting_obeys_the_leash_whether_or_not_the_tcp_handshake_completes() {
    let runtime = runtime();
    let _entered = runtime.enter();
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    // Room for two connections. The kernel ignores the SYN of each later one.
    let listener = socket.listen(1).unwrap();
    let port = listener.local_addr().unwrap().port();
    let connector = connector(&format!("host=127.0.0.1 port={port}"));
    for reason in ["timed out", "interrupted"].repeat(2) {
        let leash = Arc::new(Leash::default());
        leash.arm((reason == "timed out").then(|| after(100)));
        let error = thread::scope(|scope| {
            let connecting = scope.spawn(|| connector.connect(&leash, Preference::First).err());
            if reason == "interrupted" {
                wait_until("it is connecting", || is_dialling(port));
                leash.abort(&super::no_connection("stop"));
            }
            connecting.join().unwrap().unwrap()
        });
        assert!(error.to_string().ends_with(reason), "{error}");
    }
}

#[test]
fn the_password_file_and_certificates_are_read_at_each_connect() {
    let identity = Identity::authority("server");
    let builder = Cluster::builder().hba("host all all all md5");
    let cluster = identity.serve(builder).start();
    let change = "ALTER USER postgres PASSWORD 'new'";
    cluster.client().batch_execute(change).unwrap();
    let [passfile, root] = [(); 2].map(|()| tempfile::NamedTempFile::new().unwrap());
    let connector = connector(&format!(
        "host=127.0.0.1 port={} sslmode=verify-ca passfile='{}' sslrootcert='{}'",
        cluster.port(),
        passfile.path().display(),
        root.path().display()
    ));
    let connect = || {
        connector
            .connect(&Arc::default(), Preference::First)
            .map(drop)
    };
    fs::write(&passfile, "*:*:*:*:old").unwrap();
    fs::write(&root, Identity::authority("old").certificate_pem()).unwrap();
    assert!(connect().unwrap_err().to_string().contains("not trusted"));
    fs::write(&root, identity.certificate_pem()).unwrap();
    assert_eq!(connect().unwrap_err().sqlstate(), Some("28P01"));
    fs::write(&passfile, "*:*:*:*:new").unwrap();
    connect().unwrap();
}

#[test]
fn the_default_server_is_the_local_socket_known_to_the_password_file_as_localhost() {
    let host = hosts(&conninfo::parse("").unwrap()).unwrap().remove(0);
    let sockets = ["/var/run/postgresql/.s.PGSQL.5432", "/tmp/.s.PGSQL.5432"];
    assert!(sockets.contains(&&*host.address.unwrap().to_string()));
    assert_eq!(host.alias, "localhost");
}

#[test]
fn keepalives_find_a_dead_link_within_the_default_deadline_unless_turned_off() {
    let login = |conninfo| {
        Settings::resolve(conninfo, &Environment::new([]))
            .unwrap()
            .login
    };
    let on = login("");
    let probing = on.get_keepalives_interval().unwrap() * on.get_keepalives_retries().unwrap();
    assert!(on.get_keepalives() && (on.get_keepalives_idle() + probing).as_secs() < 30);
    assert!(on.get_tcp_user_timeout().unwrap().as_secs() < 30);
    let off = login("keepalives=0 tcp_user_timeout=0");
    assert!(!off.get_keepalives() && off.get_tcp_user_timeout().is_none());
    let own = login("keepalives_idle=7 tcp_user_timeout=1500");
    assert_eq!(own.get_keepalives_idle(), Duration::from_secs(7));
    assert_eq!(own.get_tcp_user_timeout().unwrap().as_millis(), 1500);
}
