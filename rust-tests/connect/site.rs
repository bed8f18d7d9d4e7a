//! A server with TLS and every kind of login, and the files that its clients need.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Weak};

use nix::unistd::{Uid, User};
use openssl::symm::Cipher;
use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::net::TcpSocket;

use super::oracle::Variables;
use crate::support::certificates::Identity;
use crate::support::cluster::{Cluster, server_account};

/// The password of the role `odd@corp`, with everything that needs quoting somewhere.
pub const ODD_PASSWORD: &str = r"p@ss:/w rd'\é%&=?#";

const HBA: &str = "
    hostnossl all tls_only all reject
    hostssl all plain_only all reject
    hostssl all holder all cert
    host all app,\"odd@corp\" all scram-sha-256
    local all app scram-sha-256
    host all legacy all md5
    host all clear all password";

const SERVICES: &str = "# Shared by the team.
[shop]
host=127.0.0.1
port={port}
user=app
password=s3cret
dbname=shop
dbname=postgres

[partial]
  dbname=shop
  options=-c search_path=from_service
[nested]
service=shop
[broken]
dbname
";

pub struct Site {
    pub cluster: Cluster,
    pub authority: Identity,
    folder: TempDir,
    /// Bound and not listening, so it refuses connections and nobody else can take it.
    dead: TcpSocket,
}

impl Site {
    /// Tests that overlap share one. A plain static would never stop its server.
    pub fn shared() -> Arc<Self> {
        static SHARED: Mutex<Weak<Site>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock();
        let site = shared.upgrade().unwrap_or_else(|| Arc::new(Self::new()));
        *shared = Arc::downgrade(&site);
        site
    }

    /// Fills in the names in braces.
    pub fn expand(&self, text: &str) -> String {
        let dead = self.dead.local_addr().unwrap().port();
        text.replace("{at}", "127.0.0.1:{port}")
            .replace("{port}", &self.cluster.port().to_string())
            .replace("{dead}", &dead.to_string())
            .replace("{sockets}", self.cluster.socket_dir().to_str().unwrap())
            .replace("{files}", self.folder.path().to_str().unwrap())
            .replace("{server}", &server_account().name)
            .replace("{me}", &me())
    }

    /// Variables that lead to this server and to no file, and then `more`, split at spaces.
    pub fn variables(&self, more: &str) -> Variables {
        let base = "HOME={files} PGSYSCONFDIR={files} PGHOST=127.0.0.1 PGPORT={port}";
        let pairs = base.split(' ').chain(more.split_whitespace());
        pairs
            .map(|pair| pair.split_once('=').unwrap())
            .map(|(name, value)| (name.to_owned(), self.expand(value)))
            .collect()
    }

    /// Writes a client's file, and returns its path.
    pub fn write(&self, name: &str, mode: u32, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        path.to_str().unwrap().to_owned()
    }

    fn new() -> Self {
        let authority = Identity::authority("Test root");
        let server = authority.issue("unused.test", &["localhost", "*.db.test", "127.0.0.1"]);
        let cluster = server
            .serve(Cluster::builder())
            .setting("ssl_ca_file", "root.crt")
            .file("root.crt", authority.certificate_pem())
            .hba(HBA)
            .start();
        let dead = TcpSocket::new_v4().unwrap();
        dead.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let site = Self {
            cluster,
            authority,
            folder: TempDir::with_prefix_in("neograph-pg-", "/tmp").unwrap(),
            dead,
        };
        site.create_roles();
        site.write_files(&server);
        site
    }

    fn create_roles(&self) {
        let mut client = self.cluster.client();
        let mut run = |sql: &str| client.batch_execute(sql).unwrap();
        run(&format!(
            "SET password_encryption = 'scram-sha-256';
             CREATE USER app PASSWORD 's3cret';
             CREATE USER clear PASSWORD 's3cret';
             CREATE USER \"odd@corp\" PASSWORD $${ODD_PASSWORD}$$;
             SET password_encryption = 'md5';
             CREATE USER legacy PASSWORD 's3cret';
             CREATE USER tls_only; CREATE USER plain_only; CREATE USER holder"
        ));
        run("CREATE DATABASE shop");
        run("CREATE DATABASE \"my db/é\"");
        if me() != "postgres" {
            run(&format!("CREATE USER \"{}\"", me()));
            run(&format!("CREATE DATABASE \"{}\"", me()));
        }
    }

    fn write_files(&self, server: &Identity) {
        let private = |name: &str, content: &[u8]| self.write(name, 0o600, content);
        let root = self.authority.certificate_pem();
        let stranger = Identity::authority("Another root");
        let holder = self.authority.issue("holder", &[]);
        let forged = stranger.issue("holder", &[]);
        let revoked = self.authority.revoke(server).unwrap();
        let hash = self.authority.certificate.subject_name_hash();
        let cipher = Cipher::aes_128_cbc();
        let locked = holder
            .key
            .private_key_to_pem_pkcs8_passphrase(cipher, b"s3cret");
        let services = self.expand(SERVICES);
        let passwords = self.expand(
            "# host:port:database:user:password\n\
             127.0.0.1:{port}:postgres:app:wrong\n127.0.0.1:{port}:*:app:s3cret\n\
             *:*:shop:legacy:s3cret\nnamed.db.test:*:*:clear:s3cret\n{sockets}:*:*:app:s3cret",
        );

        private("root.crt", &root);
        private("other.crt", &stranger.certificate_pem());
        private(
            "bundle.crt",
            &[stranger.certificate_pem(), root.clone()].concat(),
        );
        private("junk", b"neither a certificate nor a key\n");
        private("revoked.crl", &revoked);
        private("clean.crl", &self.authority.revoke(&forged).unwrap());
        private(&format!("crls/{hash:08x}.r0"), &revoked);
        private("holder.crt", &holder.certificate_pem());
        private("holder.key", &holder.key_pem());
        private("holder.der", &holder.key.private_key_to_der().unwrap());
        private("locked.key", &locked.unwrap());
        private("forged.crt", &forged.certificate_pem());
        private("forged.key", &forged.key_pem());
        private("services", services.as_bytes());
        private("pgpass", passwords.as_bytes());
        private(
            "etc/pg_service.conf",
            b"[site]\ndbname=shop\n[shop]\nuser=postgres",
        );
        private("home/.pg_service.conf", services.as_bytes());
        private("home/.pgpass", passwords.as_bytes());
        private("home/.postgresql/root.crt", &root);
        private("home/.postgresql/postgresql.crt", &holder.certificate_pem());
        private("home/.postgresql/postgresql.key", &holder.key_pem());
        private("wary/.postgresql/root.crt", &root);
        private("wary/.postgresql/root.crl", &revoked);
        self.write("open.key", 0o644, holder.key_pem());
        self.write("open.pgpass", 0o640, passwords);
    }
}

fn me() -> String {
    User::from_uid(Uid::effective()).unwrap().unwrap().name
}
