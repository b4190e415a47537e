//! The run's certificate authority. Its key never leaves memory, and only subjects are told to trust it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use crate::base::sync::lock;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, thiserror::Error)]
#[error("cannot make a certificate: {0}")]
pub enum CertificateError {
    Signing(#[from] rcgen::Error),
    Tls(#[from] rustls::Error),
}

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// Of every host.
    key: KeyPair,
    configs: Mutex<HashMap<String, Arc<ServerConfig>>>,
}

/// Python 3.13 and Node refuse a certificate with rcgen's own name, and Apple one with its dates.
fn parameters(hosts: Vec<String>, name: &str) -> Result<CertificateParams, rcgen::Error> {
    let mut it = CertificateParams::new(hosts)?;
    it.distinguished_name.push(DnType::CommonName, name);
    (it.not_before, it.not_after) =
        ((SystemTime::now() - DAY).into(), (SystemTime::now() + 30 * DAY).into());
    // By default it follows from the key, which the hosts share.
    it.serial_number = Some(fastrand::u64(1..1 << 62).into());
    Ok(it)
}

impl Authority {
    pub fn of_the_run() -> Result<&'static Self, CertificateError> {
        static AUTHORITY: OnceLock<Authority> = OnceLock::new();
        if let Some(made) = AUTHORITY.get() {
            return Ok(made);
        }
        let mut own = parameters(Vec::new(), "cargo-agent-test, for one run")?;
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let (issuer, key) =
            (CertifiedIssuer::self_signed(own, KeyPair::generate()?)?, KeyPair::generate()?);
        Ok(AUTHORITY.get_or_init(|| Self { issuer, key, configs: Mutex::default() }))
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    pub fn config_for(&self, host: &str) -> Result<Arc<ServerConfig>, CertificateError> {
        if let Some(config) = lock(&self.configs).get(host) {
            return Ok(Arc::clone(config));
        }
        let mut leaf = parameters(vec![host.to_owned()], "a host in a test")?;
        leaf.use_authority_key_identifier_extension = true;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let certificate = leaf.signed_by(&self.key, &self.issuer)?;
        let key = PrivatePkcs8KeyDer::from(self.key.serialize_der());
        let mut config =
            ServerConfig::builder_with_provider(crate::base::http::cryptography().into())
                .with_safe_default_protocol_versions()?
                .with_no_client_auth()
                .with_single_cert(vec![certificate.into()], key.into())?;
        config.alpn_protocols = vec![b"http/1.1".to_vec()];
        Ok(Arc::clone(lock(&self.configs).entry(host.to_owned()).or_insert(config.into())))
    }
}
