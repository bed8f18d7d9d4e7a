//! What the server says during login, which the client keeps to itself.

use std::io;

/// The login methods that `require_auth` can name.
pub(super) const METHODS: [&str; 7] = [
    "none",
    "password",
    "md5",
    "scram-sha-256",
    "gss",
    "sspi",
    "oauth",
];

/// Login messages are short. A greater length is some other protocol's text read as a number.
const MAX_MESSAGE: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Greeting {
    forbidden: Vec<&'static str>,
    unread: Vec<u8>,
    challenged: bool,
    over: bool,
    pub(super) wanted_password: bool,
    pub(super) authenticated: bool,
    /// The process id and secret that a cancel request repeats.
    pub(super) cancel_key: Vec<u8>,
}

impl Greeting {
    pub(super) fn forbidding(methods: &[&'static str]) -> Self {
        Self {
            forbidden: methods.to_vec(),
            ..Self::default()
        }
    }

    /// Takes the bytes before the client does, so a forbidden challenge is never answered.
    pub(super) fn overhear(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.over {
            return Ok(());
        }
        self.unread.extend_from_slice(bytes);
        while let (false, &[tag, a, b, c, d, ..]) = (self.over, &self.unread[..]) {
            let length = u32::from_be_bytes([a, b, c, d]) as usize;
            if !(4..=MAX_MESSAGE).contains(&length) {
                return Err(not_postgres());
            }
            if self.unread.len() <= length {
                break;
            }
            let message: Vec<u8> = self.unread.drain(..=length).collect();
            self.note(tag, &message[5..])?;
        }
        Ok(())
    }

    fn note(&mut self, tag: u8, body: &[u8]) -> io::Result<()> {
        match tag {
            b'R' => return self.note_challenge(body),
            b'K' => self.cancel_key = body.to_vec(),
            b'Z' | b'E' => self.over = true,
            _ => {}
        }
        Ok(())
    }

    fn note_challenge(&mut self, body: &[u8]) -> io::Result<()> {
        let (code, detail) = body.split_first_chunk().ok_or_else(not_postgres)?;
        let code = u32::from_be_bytes(*code);
        self.authenticated = code == 0;
        if std::mem::replace(&mut self.challenged, true) {
            return Ok(());
        }
        let method = match code {
            0 => "none",
            3 => "password",
            5 => "md5",
            7 => "gss",
            9 => "sspi",
            10 if detail.starts_with(b"OAUTHBEARER\0\0") => "oauth",
            10 => "scram-sha-256",
            _ => return Ok(()),
        };
        let objection = match method {
            _ if self.forbidden.contains(&method) => "require_auth forbids",
            "gss" | "sspi" | "oauth" => "is not supported",
            _ => {
                self.wanted_password = method != "none";
                return Ok(());
            }
        };
        Err(io::Error::other(format!(
            "the server chose the login method \"{method}\", which {objection}"
        )))
    }
}

pub(super) fn not_postgres() -> io::Error {
    io::Error::other("the answer is not from a PostgreSQL server")
}
