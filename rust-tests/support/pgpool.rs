//! pgpool-II in front of a primary and its standby.

use std::fs::{self, File};
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::cluster::{Cluster, as_server, free_port, give_to_server, wait_until};

/// Dropping it stops it.
pub struct Pgpool {
    process: Child,
    port: u16,
    folder: TempDir,
}

impl Pgpool {
    /// Starts one that balances load as it does by default, except that every session's reads go
    /// to the standby and not just half of them.
    pub fn to(primary: &Cluster, standby: &Cluster) -> Self {
        loop {
            let mut pgpool = Self::launch(primary.port(), standby.port());
            let ended = |pgpool: &mut Self| pgpool.process.try_wait().unwrap().is_some();
            wait_until("pgpool starts", || {
                ended(&mut pgpool) || pgpool.log().contains("successfully started")
            });
            if !ended(&mut pgpool) {
                return pgpool;
            }
            assert!(pgpool.log().contains("already in use"), "{}", pgpool.log());
        }
    }

    fn launch(primary: u16, standby: u16) -> Self {
        let folder = TempDir::with_prefix_in("neograph-pg-", "/tmp").unwrap();
        give_to_server(folder.path());
        let (here, port, pcp_port) = (folder.path().display(), free_port(), free_port());
        let settings = format!(
            "backend_clustering_mode = 'streaming_replication'\n\
             listen_addresses = '127.0.0.1'\nport = {port}\n\
             pcp_listen_addresses = '127.0.0.1'\npcp_port = {pcp_port}\n\
             socket_dir = '{here}'\nunix_socket_directories = '{here}'\n\
             pcp_socket_dir = '{here}'\nlogdir = '{here}'\npid_file_name = '{here}/pid'\n\
             pool_passwd = ''\nsr_check_user = 'postgres'\nnum_init_children = 8\n\
             backend_hostname0 = '127.0.0.1'\nbackend_port0 = {primary}\nbackend_weight0 = 0\n\
             backend_hostname1 = '127.0.0.1'\nbackend_port1 = {standby}\nbackend_weight1 = 1\n"
        );
        for (name, content) in [("pgpool.conf", settings.as_str()), ("pcp.conf", "")] {
            fs::write(folder.path().join(name), content).unwrap();
            give_to_server(&folder.path().join(name));
        }
        let process = as_server(Command::new("pgpool"))
            .env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin")
            .current_dir(folder.path())
            .args(["-n", "-f", "pgpool.conf", "-F", "pcp.conf"])
            .stderr(File::create(folder.path().join("log")).unwrap())
            .spawn()
            .expect("pgpool is missing: run scripts/test");
        Self {
            process,
            port,
            folder,
        }
    }

    pub fn url(&self) -> String {
        format!("postgresql://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }
}

impl Drop for Pgpool {
    fn drop(&mut self) {
        if let Ok(None) = self.process.try_wait() {
            // SIGKILL would leave its children running.
            let _ = kill(Pid::from_raw(self.process.id() as i32), Signal::SIGINT);
            let _ = self.process.wait();
        }
    }
}
