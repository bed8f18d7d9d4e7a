//! The TLS handshake, and the check of the server's name.

use std::net::IpAddr;
use std::pin::Pin;

use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::ssl::Ssl;
use openssl::x509::{X509Ref, X509VerifyResult};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio_openssl::SslStream;

use super::greeting::not_postgres;
use super::route::{Encryption, Route};
use super::stream::{Io, StreamState};
use super::tls_settings::Mode;
use super::{no_connection, tls_context};
use crate::{Result, libcrypto};

const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

/// Encrypts `socket` as far as `route` asks. Also returns the data for channel binding.
pub(super) async fn negotiate(
    mut socket: Box<dyn Io>,
    route: &Route,
    state: &Mutex<StreamState>,
) -> Result<(Box<dyn Io>, Option<Vec<u8>>)> {
    let tls = &route.settings.tls;
    if route.encryption == Encryption::Off {
        return Ok((socket, None));
    }
    if !tls.direct {
        socket
            .write_all(&SSL_REQUEST)
            .await
            .map_err(no_connection)?;
        // One byte only: anything behind it must go through TLS, or it could pose as encrypted.
        match socket.read_u8().await.map_err(no_connection)? {
            b'S' => {}
            b'N' if route.encryption == Encryption::IfOffered => return Ok((socket, None)),
            b'N' => return Err(no_connection("sslmode needs TLS, and the server has none")),
            b'E' => return Err(no_connection("the server sent an error in place of TLS")),
            _ => return Err(no_connection(not_postgres())),
        }
    }
    // Before TLS counts as begun, so that `sslmode=prefer` does not fall back to plain text.
    libcrypto::require_running().map_err(no_connection)?;
    state.lock().tls_begun = true;

    let mut ssl = Ssl::new(&*tls_context::build(tls)?).map_err(no_connection)?;
    let name = route.name.as_deref();
    if let Some(name) = name.filter(|name| tls.sni && name.parse::<IpAddr>().is_err()) {
        ssl.set_hostname(name).map_err(no_connection)?;
    }
    // OpenSSL reads a record's header and body separately.
    let mut stream = SslStream::new(ssl, BufReader::new(socket)).map_err(no_connection)?;
    if let Err(error) = Pin::new(&mut stream).connect().await {
        let (ssl, verdict) = (stream.ssl(), stream.ssl().verify_result());
        return Err(
            if verdict == X509VerifyResult::OK || ssl.verify_mode().is_empty() {
                no_connection(error).context("the handshake failed")
            } else {
                no_connection(verdict).context("the server's certificate is not trusted")
            },
        );
    }

    let ssl = stream.ssl();
    if tls.direct && ssl.selected_alpn_protocol().is_none() {
        return Err(no_connection(not_postgres()));
    }
    let certificate = ssl.peer_certificate();
    if tls.mode == Mode::VerifyFull {
        let name = name.ok_or_else(|| no_connection("sslmode=verify-full needs a host name"))?;
        if !certificate.as_ref().is_some_and(|it| is_for(it, name)) {
            return Err(no_connection(format!(
                "the server's certificate is not for the host {name:?}"
            )));
        }
    }
    let cipher = ssl.current_cipher().map_or("", |cipher| cipher.name());
    state.lock().tls = Some(format!("{} {cipher}", ssl.version_str()));
    Ok((Box::new(stream), certificate.and_then(|it| end_point(&it))))
}

/// libpq's rules, which unlike OpenSSL's let an address match a DNS name or the common name.
fn is_for(certificate: &X509Ref, host: &str) -> bool {
    let address = host.parse().ok().map(|address| match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    });
    let mut has_name_of_this_kind = false;
    for name in certificate.subject_alt_names().iter().flatten() {
        if let Some(pattern) = name.dnsname() {
            has_name_of_this_kind |= address.is_none();
            if name_matches(pattern.as_bytes(), host) {
                return true;
            }
        } else if let (Some(listed), Some(address)) = (name.ipaddress(), &address) {
            has_name_of_this_kind = true;
            if listed == address {
                return true;
            }
        }
    }
    let mut common_names = certificate.subject_name().entries_by_nid(Nid::COMMONNAME);
    let common_name = common_names.next().filter(|_| !has_name_of_this_kind);
    common_name.is_some_and(|name| name_matches(name.data().as_slice(), host))
}

/// A leading `*` stands for exactly one label.
fn name_matches(pattern: &[u8], host: &str) -> bool {
    match (pattern.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((label, rest))) => {
            !label.is_empty() && !domain.is_empty() && domain.eq_ignore_ascii_case(rest.as_bytes())
        }
        _ => pattern.eq_ignore_ascii_case(host.as_bytes()),
    }
}

/// `tls-server-end-point` of RFC 5929.
fn end_point(certificate: &X509Ref) -> Option<Vec<u8>> {
    let signature = certificate.signature_algorithm().object().nid();
    let digest = match signature.signature_algorithms()?.digest {
        Nid::MD5 | Nid::SHA1 => MessageDigest::sha256(),
        other => MessageDigest::from_nid(other)?,
    };
    Some(certificate.digest(digest).ok()?.to_vec())
}
