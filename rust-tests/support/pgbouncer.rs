//! pgbouncer in transaction mode.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};

use tempfile::TempDir;

use super::cluster::{as_server, free_port, give_to_server, wait_until};
use super::proxy::{redirect, tcp_address};

/// Dropping it stops it.
pub struct PgBouncer {
    process: Child,
    url: String,
    folder: TempDir,
}

impl PgBouncer {
    /// Starts one in front of the server at `url`, with that URL's login. Transactions take turns
    /// on up to `backends` connections, so a client seldom meets the same one twice running.
    pub fn to(url: &str, backends: usize) -> Self {
        Self::with(url, backends, "")
    }

    /// The same, with `more` lines of settings.
    pub fn with(url: &str, backends: usize, more: &str) -> Self {
        let folder = TempDir::with_prefix_in("neograph-pg-", "/tmp").unwrap();
        give_to_server(folder.path());
        let path = |name| folder.path().join(name);
        let login: postgres::Config = url.parse().unwrap();
        let user = login.get_user().expect("the URL names a user");
        let password = String::from_utf8(login.get_password().unwrap_or_default().into()).unwrap();
        let method = if password.is_empty() {
            "trust"
        } else {
            "plain"
        };
        let [user, password] = [user, &password].map(|text| text.replace('"', "\"\""));
        fs::write(path("users"), format!("\"{user}\" \"{password}\"\n")).unwrap();
        give_to_server(&path("users"));

        let (host, server_port) = tcp_address(url);
        loop {
            let port = free_port();
            let settings = format!(
                "[databases]\n* = host={host} port={server_port}\n[pgbouncer]\n\
                 pool_mode = transaction\ndefault_pool_size = {backends}\nserver_round_robin = 1\n\
                 listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
                 auth_type = {method}\nauth_file = users\nserver_login_retry = 0\n{more}\n"
            );
            fs::write(path("pgbouncer.ini"), settings).unwrap();
            give_to_server(&path("pgbouncer.ini"));
            if let Some(process) = launch(folder.path()) {
                let url = redirect(url, port);
                return Self {
                    process,
                    url,
                    folder,
                };
            }
        }
    }

    /// Starts it again on the same port if it has ended, and says whether it had.
    pub fn revive(&mut self) -> bool {
        let ended = self.process.try_wait().unwrap().is_some();
        if ended {
            wait_until("the port is free again", || {
                let process = launch(self.folder.path());
                process.map(|process| self.process = process).is_some()
            });
        }
        ended
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Starts pgbouncer and waits for it. `None` if its port was taken.
fn launch(folder: &Path) -> Option<Child> {
    let mut process = as_server(Command::new("pgbouncer"))
        .env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin")
        .current_dir(folder)
        .arg("pgbouncer.ini")
        .stderr(File::create(folder.join("log")).unwrap())
        .spawn()
        .expect("pgbouncer is missing: run scripts/test");
    let log = || fs::read_to_string(folder.join("log")).unwrap();
    wait_until("pgbouncer starts", || {
        process.try_wait().unwrap().is_some() || log().contains("process up")
    });
    if log().contains("listening on") {
        return Some(process);
    }
    let _ = process.kill();
    let _ = process.wait();
    assert!(log().contains("already in use"), "{}", log());
    None
}
