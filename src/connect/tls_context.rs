//! Certificates, keys and revocation lists, read afresh for each connection so they can rotate.

use std::fmt::Display;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use openssl::error::ErrorStack;
use openssl::pkey::{PKey, Private};
use openssl::ssl::{SslContext, SslContextBuilder, SslFiletype, SslMethod, SslMode, SslVerifyMode};
use openssl::x509::store::X509Lookup;
use openssl::x509::verify::X509VerifyFlags;

use super::bad_config;
use super::tls_settings::{Mode, Tls};
use crate::{Error, Result};

pub(super) fn build(tls: &Tls) -> Result<SslContext> {
    let mut context =
        base(tls).map_err(|error| bad_config(format!("cannot start TLS: {error}")))?;
    if trust(&mut context, tls)? {
        context.set_verify(SslVerifyMode::PEER);
        revoke(&mut context, tls)?;
    } else if tls.names_revocations() {
        return Err(bad_config(
            "sslcrl and sslcrldir need a root certificate in sslrootcert",
        ));
    }
    if tls.send_certificate {
        identify(&mut context, tls)?;
    }
    Ok(context.build())
}

fn base(tls: &Tls) -> Result<SslContextBuilder, ErrorStack> {
    let mut context = SslContext::builder(SslMethod::tls_client())?;
    // A write that would block is repeated from a buffer that may have moved and grown.
    context.set_mode(SslMode::ACCEPT_MOVING_WRITE_BUFFER | SslMode::ENABLE_PARTIAL_WRITE);
    context.set_min_proto_version(Some(tls.min_version))?;
    context.set_max_proto_version(tls.max_version)?;
    context.set_alpn_protos(b"\x0apostgresql")?;
    Ok(context)
}

fn locate(tls: &Tls, given: &Option<String>, default: &str) -> Option<String> {
    let folder = tls.folder.as_ref();
    given
        .clone()
        .or_else(|| folder.map(|folder| format!("{folder}/{default}")))
}

fn unusable(keyword: &str, path: &str, reason: impl Display) -> Error {
    bad_config(format!("cannot use {keyword} {path:?}: {reason}"))
}

/// Loads the root certificates, and tells whether there are any.
fn trust(context: &mut SslContextBuilder, tls: &Tls) -> Result<bool> {
    let path = locate(tls, &tls.root, "root.crt").unwrap_or_default();
    let loaded = match path.as_str() {
        "system" => context.set_default_verify_paths(),
        _ if Path::new(&path).exists() => context.set_ca_file(&path),
        _ if tls.mode < Mode::VerifyCa => return Ok(false),
        _ => {
            let advice = "no such file; name one, or use sslrootcert=system";
            return Err(unusable("sslrootcert", &path, advice));
        }
    };
    loaded.map_err(|error| unusable("sslrootcert", &path, error))?;
    Ok(true)
}

fn revoke(context: &mut SslContextBuilder, tls: &Tls) -> Result<()> {
    let file = match (&tls.crl, &tls.crl_folder) {
        (None, None) if tls.root.as_deref() != Some("system") => {
            locate(tls, &None, "root.crl").filter(|path| Path::new(path).exists())
        }
        (file, _) => file.clone(),
    };
    let store = context.cert_store_mut();
    let whole_chain = X509VerifyFlags::CRL_CHECK | X509VerifyFlags::CRL_CHECK_ALL;
    if let Some(path) = &file {
        store
            .add_lookup(X509Lookup::file())
            .and_then(|lookup| lookup.load_crl_file(path, SslFiletype::PEM))
            .and_then(|_| store.set_flags(whole_chain))
            .map_err(|error| unusable("sslcrl", path, error))?;
    }
    if let Some(path) = &tls.crl_folder {
        store
            .add_lookup(X509Lookup::hash_dir())
            .and_then(|lookup| lookup.add_dir(path, SslFiletype::PEM))
            .and_then(|()| store.set_flags(whole_chain))
            .map_err(|error| unusable("sslcrldir", path, error))?;
    }
    Ok(())
}

/// Loads the client's certificate, if there is one.
fn identify(context: &mut SslContextBuilder, tls: &Tls) -> Result<()> {
    let path = locate(tls, &tls.certificate, "postgresql.crt");
    // One that was named, in a folder that is closed to us, has to fail and not go missing.
    let named = tls.certificate.is_some();
    let Some(path) = path.filter(|path| Path::new(path).try_exists().unwrap_or(named)) else {
        return Ok(());
    };
    context
        .set_certificate_chain_file(&path)
        .map_err(|error| unusable("sslcert", &path, error))?;
    let path = locate(tls, &tls.key, "postgresql.key").unwrap_or_default();
    let key = read_key(&path, &tls.key_password)?;
    context
        .set_private_key(&key)
        .and_then(|()| context.check_private_key())
        .map_err(|_| unusable("sslkey", &path, "it does not belong to sslcert"))
}

fn read_key(path: &str, password: &[u8]) -> Result<PKey<Private>> {
    let file = fs::metadata(path).map_err(|error| unusable("sslkey", path, error))?;
    // Root may share a key with a group, which is how secrets get mounted into containers.
    let too_open = if file.uid() == 0 { 0o037 } else { 0o077 };
    if !file.is_file() || file.mode() & too_open != 0 {
        let rule = "it must be a file with mode 0600, or 0640 if root owns it";
        return Err(unusable("sslkey", path, rule));
    }
    let bytes = fs::read(path).map_err(|error| unusable("sslkey", path, error))?;
    // With no callback, OpenSSL would ask for the password on the terminal.
    let supply = |buffer: &mut [u8]| {
        let length = password.len().min(buffer.len());
        buffer[..length].copy_from_slice(&password[..length]);
        Ok(length)
    };
    PKey::private_key_from_pem_callback(&bytes, supply)
        .or_else(|_| PKey::private_key_from_der(&bytes))
        .map_err(|_| unusable("sslkey", path, "not a key, or sslpassword is wrong"))
}
