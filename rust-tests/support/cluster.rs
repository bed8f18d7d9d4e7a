//! A private PostgreSQL server, for tests that configure, stop or crash one.

use std::fs::{self, File};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use tempfile::TempDir;

/// A program of the PostgreSQL under test, with none of the caller's `PG*` variables.
pub fn pg_program(name: &str) -> Command {
    let folder = std::env::var_os("NEOGRAPH_TEST_PG_BIN")
        .expect("NEOGRAPH_TEST_PG_BIN is not set: run scripts/test");
    let mut command = Command::new(Path::new(&folder).join(name));
    let kept = std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"PG"));
    command.env_clear().envs(kept).env("LC_ALL", "C");
    command.stdin(Stdio::null());
    command
}

/// Runs `script` with psql, and fails the test at its first error.
pub fn psql(url: &str, script: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, script).unwrap();
    let arguments = ["-X", "-v", "ON_ERROR_STOP=1", url, "-f"];
    run(pg_program("psql").args(arguments).arg(file.path()));
}

/// The account that servers run as. They refuse to be root.
pub fn server_account() -> User {
    let account = match Uid::effective() {
        uid if uid.is_root() => User::from_name("nobody"),
        uid => User::from_uid(uid),
    };
    account.unwrap().expect("an account for the server")
}

/// Makes `command` run as [`server_account`].
pub fn as_server(mut command: Command) -> Command {
    if Uid::effective().is_root() {
        let account = server_account();
        command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
    }
    command.current_dir("/");
    command
}

/// A loopback port that was free a moment ago.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// Polls `condition` until it holds, and fails the test after a minute.
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// How a server differs from the default: UTF-8, trust for everyone, no fsync.
#[derive(Default)]
pub struct Builder {
    settings: String,
    hba: String,
    initdb: Vec<String>,
    files: Vec<(String, Vec<u8>)>,
}

impl Builder {
    /// Adds a line to `postgresql.conf`.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings += &format!("{name} = '{}'\n", value.replace('\'', "''"));
        self
    }

    /// Puts `lines` ahead of the rules that trust everyone.
    pub fn hba(mut self, lines: &str) -> Self {
        self.hba += &format!("{lines}\n");
        self
    }

    /// Adds an argument for `initdb`, such as `--encoding=LATIN1`.
    pub fn initdb(mut self, argument: &str) -> Self {
        self.initdb.push(argument.into());
        self
    }

    /// Puts a private file in the data folder, where settings can name it.
    pub fn file(mut self, name: &str, content: impl Into<Vec<u8>>) -> Self {
        self.files.push((name.into(), content.into()));
        self
    }

    pub fn start(self) -> Cluster {
        let mut cluster = Cluster::empty();
        run(as_server(pg_program("initdb"))
            .args(["-U", "postgres", "-A", "trust", "--no-sync"])
            .args(["--encoding=UTF8", "--locale=C"])
            .args(&self.initdb)
            .arg(cluster.data_dir()));
        let settings = "listen_addresses = '127.0.0.1'\nfsync = off\nshared_buffers = '16MB'\n";
        cluster.write("postgresql.conf", settings.to_owned() + &self.settings);
        let trust = "local all all trust\nhost all all all trust\nlocal replication all trust\n\
                     host replication all all trust\n";
        cluster.write("pg_hba.conf", self.hba + trust);
        for (name, content) in self.files {
            cluster.write(&name, content);
        }
        cluster.start_on_free_port();
        cluster
    }
}

/// A server with the superuser `postgres`. Dropping it stops it and removes its files.
pub struct Cluster {
    folder: TempDir,
    port: u16,
    postmaster: Option<Child>,
}

impl Cluster {
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub fn start() -> Self {
        Self::builder().start()
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self) -> String {
        format!("postgresql://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn socket_dir(&self) -> &Path {
        self.folder.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    pub fn log(&self) -> String {
        let log = fs::read(self.folder.path().join("log")).unwrap();
        String::from_utf8_lossy(&log).into_owned()
    }

    /// A superuser's session, over the Unix socket.
    pub fn client(&self) -> postgres::Client {
        self.try_client().unwrap()
    }

    /// Writes a private file in the data folder.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.data_dir().join(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        give_to_server(&path);
    }

    /// Shuts down cleanly, ending every session.
    pub fn stop(&mut self) {
        self.end(Signal::SIGINT);
    }

    /// Ends every process with no checkpoint, so that the next start replays the log.
    pub fn crash(&mut self) {
        self.end(Signal::SIGQUIT);
    }

    /// Runs `work`, crashes and restarts. The process that writes the log in the background is
    /// frozen meanwhile, so the crash loses every commit that did not wait for the disk.
    pub fn crash_after(&mut self, work: impl FnOnce(&Self)) {
        let find = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'
            AND wait_event = 'WalWriterMain'";
        let (mut client, mut writer) = (self.client(), None);
        // It must be frozen while it is idle, and so holds no lock.
        wait_until("the log writer is frozen", || {
            let Some(row) = client.query_opt(find, &[]).unwrap() else {
                return false;
            };
            let pid = *writer.insert(Pid::from_raw(row.get(0)));
            kill(pid, Signal::SIGSTOP).unwrap();
            client.query_opt(find, &[]).unwrap().is_some() || kill(pid, Signal::SIGCONT).is_err()
        });
        let outcome = catch_unwind(AssertUnwindSafe(|| work(self)));
        kill(writer.unwrap(), Signal::SIGKILL).unwrap();
        self.crash();
        outcome.unwrap_or_else(|panic| resume_unwind(panic));
        self.restart();
    }

    /// Stops the server if it runs, and starts it on the same port.
    pub fn restart(&mut self) {
        self.stop();
        // Some client may have been given the port as its own end for a moment.
        wait_until("the port is free again", || self.launch());
    }

    /// Starts a streaming replica of this server.
    pub fn replica(&self) -> Self {
        let mut replica = Self::empty();
        run(as_server(pg_program("pg_basebackup"))
            .args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync"])
            .args(["-U", "postgres", "-p", &self.port.to_string(), "-h"])
            .arg(self.socket_dir())
            .arg("-D")
            .arg(replica.data_dir()));
        replica.start_on_free_port();
        replica
    }

    /// Waits until this replica has replayed all that `primary` has written.
    pub fn catch_up_with(&self, primary: &Self) {
        let written = "SELECT pg_current_wal_flush_lsn()::text";
        let position: String = primary.client().query_one(written, &[]).unwrap().get(0);
        let replayed = "SELECT pg_last_wal_replay_lsn() >= $1::text::pg_lsn";
        let mut client = self.client();
        wait_until("the replica catches up", || {
            client.query_one(replayed, &[&position]).unwrap().get(0)
        });
    }

    /// Turns this replica into a primary.
    pub fn promote(&self) {
        let row = self.client().query_one("SELECT pg_promote()", &[]).unwrap();
        assert!(row.get::<_, bool>(0), "not promoted:\n{}", self.log());
    }

    fn empty() -> Self {
        // Not under TMPDIR: a socket's path must be short, and open to the server's account.
        let folder = TempDir::with_prefix_in("neograph-pg-", "/tmp").unwrap();
        give_to_server(folder.path());
        Self {
            folder,
            port: 0,
            postmaster: None,
        }
    }

    fn try_client(&self) -> Result<postgres::Client, postgres::Error> {
        postgres::Config::new()
            .host_path(self.socket_dir())
            .port(self.port)
            .user("postgres")
            .connect(postgres::NoTls)
    }

    fn start_on_free_port(&mut self) {
        wait_until("a port stays free", || {
            self.port = free_port();
            self.launch()
        });
    }

    /// Starts the server and waits for it. False if its port was taken.
    fn launch(&mut self) -> bool {
        let path = self.folder.path().join("log");
        let log = File::options().create(true).append(true).open(path);
        let earlier = self.log().len();
        let postmaster = as_server(pg_program("postgres"))
            .args(["-p", &self.port.to_string(), "-k"])
            .arg(self.socket_dir())
            .arg("-D")
            .arg(self.data_dir())
            .stdout(Stdio::null())
            .stderr(log.unwrap())
            .spawn();
        self.postmaster = Some(postmaster.expect("postgres starts"));
        wait_until("the server is ready", || {
            self.postmaster
                .take_if(|child| child.try_wait().unwrap().is_some());
            self.postmaster.is_none() || self.try_client().is_ok()
        });
        let log = &self.log()[earlier..];
        let started = self.postmaster.is_some();
        assert!(started || log.contains("already in use"), "{log}");
        started
    }

    fn end(&mut self, signal: Signal) {
        if let Some(mut postmaster) = self.postmaster.take() {
            let pid = Pid::from_raw(postmaster.id() as i32);
            // A test may have frozen it.
            let _ = kill(pid, signal).and_then(|()| kill(pid, Signal::SIGCONT));
            let _ = postmaster.wait();
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
    }
}

/// Makes [`server_account`] the owner of `path`.
pub fn give_to_server(path: &Path) {
    chown(path, Some(server_account().uid.as_raw()), None).unwrap();
}

fn run(command: &mut Command) {
    let output = command.output().expect("the program starts");
    let (program, errors) = (
        command.get_program(),
        String::from_utf8_lossy(&output.stderr),
    );
    assert!(output.status.success(), "{program:?}: {errors}");
}
