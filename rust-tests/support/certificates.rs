//! Certificates for tests of TLS.

use std::net::IpAddr;

use openssl::asn1::{Asn1Integer, Asn1Time};
use openssl::bn::BigNum;
use openssl::ec::{EcGroup, EcKey};
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::pkey::{PKey, Private};
use openssl::x509::extension::{
    AuthorityKeyIdentifier, BasicConstraints, CrlNumber, SubjectAlternativeName,
};
use openssl::x509::{X509, X509CrlBuilder, X509Name, X509RevokedBuilder};

use super::cluster::Builder;

/// A certificate and its key.
pub struct Identity {
    pub certificate: X509,
    pub key: PKey<Private>,
}

impl Identity {
    /// A self-signed root.
    pub fn authority(name: &str) -> Self {
        Self::new(name, &[], None).unwrap()
    }

    /// A certificate from this authority. Each alternative name is a DNS name or an address.
    pub fn issue(&self, common_name: &str, alternative_names: &[&str]) -> Self {
        Self::new(common_name, alternative_names, Some(self)).unwrap()
    }

    pub fn certificate_pem(&self) -> Vec<u8> {
        self.certificate.to_pem().unwrap()
    }

    pub fn key_pem(&self) -> Vec<u8> {
        self.key.private_key_to_pem_pkcs8().unwrap()
    }

    /// Makes `server` offer TLS with this certificate.
    pub fn serve(&self, server: Builder) -> Builder {
        server
            .setting("ssl", "on")
            .file("server.crt", self.certificate_pem())
            .file("server.key", self.key_pem())
    }

    /// This authority's revocation list, in PEM, with `victim` on it.
    pub fn revoke(&self, victim: &Self) -> Result<Vec<u8>, ErrorStack> {
        let mut entry = X509RevokedBuilder::new()?;
        entry.set_serial_number(victim.certificate.serial_number())?;
        entry.set_revocation_date(&*Asn1Time::from_unix(0)?)?;
        let blank = X509::builder()?;
        let context = blank.x509v3_context(Some(&self.certificate), None);
        let mut list = X509CrlBuilder::new()?;
        list.set_issuer_name(self.certificate.subject_name())?;
        list.set_last_update(&*Asn1Time::from_unix(0)?)?;
        list.set_next_update(&*Asn1Time::days_from_now(2)?)?;
        list.append_extension(AuthorityKeyIdentifier::new().issuer(true).build(&context)?)?;
        list.append_extension(CrlNumber::new(BigNum::from_u32(1)?)?.build()?)?;
        list.add_revoked(entry.build())?;
        list.sign(&self.key, MessageDigest::sha256())?;
        list.build()?.to_pem()
    }

    fn new(name: &str, others: &[&str], issuer: Option<&Self>) -> Result<Self, ErrorStack> {
        let curve = EcGroup::from_curve_name(Nid::X9_62_PRIME256V1)?;
        let key = PKey::from_ec_key(EcKey::generate(&curve)?)?;
        let mut subject = X509Name::builder()?;
        subject.append_entry_by_nid(Nid::COMMONNAME, name)?;
        let subject = subject.build();
        let serial = BigNum::from_u32(fastrand::u32(1..))?;

        let mut builder = X509::builder()?;
        builder.set_version(2)?;
        builder.set_serial_number(&*Asn1Integer::from_bn(&serial)?)?;
        builder.set_subject_name(&subject)?;
        builder.set_issuer_name(issuer.map_or(&subject, |it| it.certificate.subject_name()))?;
        builder.set_not_before(&*Asn1Time::from_unix(0)?)?;
        builder.set_not_after(&*Asn1Time::days_from_now(2)?)?;
        builder.set_pubkey(&key)?;
        if issuer.is_none() {
            builder.append_extension(BasicConstraints::new().critical().ca().build()?)?;
        }
        if !others.is_empty() {
            let mut names = SubjectAlternativeName::new();
            for name in others {
                match name.parse::<IpAddr>() {
                    Ok(_) => names.ip(name),
                    Err(_) => names.dns(name),
                };
            }
            builder.append_extension(names.build(&builder.x509v3_context(None, None))?)?;
        }
        builder.sign(issuer.map_or(&key, |it| &it.key), MessageDigest::sha256())?;
        let certificate = builder.build();
        Ok(Self { certificate, key })
    }
}
