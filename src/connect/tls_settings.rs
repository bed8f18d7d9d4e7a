//! The `ssl*` keywords.

use openssl::ssl::SslVersion;

use super::bad_config;
use super::environment::Environment;
use super::keywords::Keywords;
use crate::Result;

const MODES: [(&str, Mode); 6] = [
    ("disable", Mode::Disable),
    ("allow", Mode::Allow),
    ("prefer", Mode::Prefer),
    ("require", Mode::Require),
    ("verify-ca", Mode::VerifyCa),
    ("verify-full", Mode::VerifyFull),
];

const VERSIONS: [(&str, SslVersion); 4] = [
    ("TLSv1", SslVersion::TLS1),
    ("TLSv1.1", SslVersion::TLS1_1),
    ("TLSv1.2", SslVersion::TLS1_2),
    ("TLSv1.3", SslVersion::TLS1_3),
];

/// TLS 1.2, as an index into `VERSIONS`.
const DEFAULT_MIN_VERSION: usize = 2;

/// `sslmode`, from weakest to strongest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

/// The `ssl*` settings. A file that is `None` is looked for in `folder`.
pub(super) struct Tls {
    pub(super) mode: Mode,
    pub(super) direct: bool,
    pub(super) sni: bool,
    pub(super) min_version: SslVersion,
    pub(super) max_version: Option<SslVersion>,
    pub(super) folder: Option<String>,
    pub(super) root: Option<String>,
    pub(super) crl: Option<String>,
    pub(super) crl_folder: Option<String>,
    pub(super) send_certificate: bool,
    pub(super) certificate: Option<String>,
    pub(super) key: Option<String>,
    pub(super) key_password: Vec<u8>,
}

impl Tls {
    pub(super) fn names_revocations(&self) -> bool {
        self.crl.is_some() || self.crl_folder.is_some()
    }

    pub(super) fn resolve(given: &Keywords, environment: &Environment) -> Result<Self> {
        let root = given.text("sslrootcert")?;
        // Anyone can get a certificate from a public authority, so only the name proves anything.
        let system = root.as_deref() == Some("system");
        let mode = match given.choice("sslmode", &MODES)? {
            None | Some(Mode::VerifyFull) if system => Mode::VerifyFull,
            _ if system => return Err(bad_config("sslrootcert=system needs sslmode=verify-full")),
            mode => mode.unwrap_or(Mode::Prefer),
        };
        let negotiations = [("postgres", false), ("direct", true)];
        let direct = given.choice("sslnegotiation", &negotiations)? == Some(true);
        if direct && mode < Mode::Require {
            return Err(bad_config(
                "sslnegotiation=direct needs sslmode=require or stronger",
            ));
        }
        let sending = [
            ("disable", Some(false)),
            ("allow", Some(true)),
            ("require", None),
        ];
        let send_certificate = given
            .choice("sslcertmode", &sending)?
            .unwrap_or(Some(true))
            .ok_or_else(|| bad_config("sslcertmode=require is not supported"))?;

        let min = version(given, "ssl_min_protocol_version")?.unwrap_or(DEFAULT_MIN_VERSION);
        let max = version(given, "ssl_max_protocol_version")?;
        if max.is_some_and(|max| max < min) {
            return Err(bad_config(
                "ssl_max_protocol_version is below ssl_min_protocol_version",
            ));
        }
        Ok(Self {
            mode,
            direct,
            sni: given.bytes("sslsni").is_none_or(|it| it.starts_with(b"1")),
            min_version: VERSIONS[min].1,
            max_version: max.map(|max| VERSIONS[max].1),
            folder: environment.in_home(".postgresql"),
            root,
            crl: given.text("sslcrl")?,
            crl_folder: given.text("sslcrldir")?,
            send_certificate,
            certificate: given.text("sslcert")?,
            key: given.text("sslkey")?,
            key_password: given.bytes("sslpassword").unwrap_or_default().to_vec(),
        })
    }
}

fn version(given: &Keywords, keyword: &str) -> Result<Option<usize>> {
    let find = |text: String| {
        let mut names = VERSIONS.iter().map(|(name, _)| name);
        let index = names.position(|name| name.eq_ignore_ascii_case(&text));
        index.ok_or_else(|| bad_config(format!("{keyword} must be from TLSv1 to TLSv1.3")))
    };
    given.text(keyword)?.map(find).transpose()
}
