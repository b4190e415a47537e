//! The variables that lead a subject's HTTP clients to the proxy, and have them trust it.

use std::ffi::OsString;
use std::path::Path;
use std::sync::LazyLock;

use super::authority::Authority;
use crate::evidence::AttemptError;
use crate::sys::files::write_regular;

const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];
/// Each client heeds one or two.
const ROOTS_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
];

pub struct ProxyUse {
    pub port: u16,
    /// Requests to this machine go to the proxy too.
    pub takes_loopback: bool,
    /// Some connections may lead to a real host, so the system's certificates are still needed.
    pub reaches_out: bool,
}

impl ProxyUse {
    /// Writes the certificates into `folder`.
    pub fn variables(&self, folder: &Path) -> Result<Vec<(String, OsString)>, AttemptError> {
        static SYSTEM_ROOTS: LazyLock<String> = LazyLock::new(|| {
            openssl_probe::probe()
                .cert_file
                .and_then(|it| std::fs::read_to_string(it).ok())
                .unwrap_or_default()
        });
        let (file, own) = (folder.join(".certificates.pem"), Authority::of_the_run()?.pem());
        write_regular(&file, &if self.reaches_out { own + &SYSTEM_ROOTS } else { own })?;

        let proxy = OsString::from(format!("http://127.0.0.1:{}", self.port));
        let exempt = OsString::from(if self.takes_loopback { "" } else { "127.0.0.1,localhost" });
        let all = (PROXY_VARIABLES.map(|name| (name, proxy.clone())).into_iter())
            .chain(["NO_PROXY", "no_proxy"].map(|name| (name, exempt.clone())))
            .chain(ROOTS_VARIABLES.map(|name| (name, file.clone().into())))
            .chain([("NODE_USE_ENV_PROXY", "1".into())]);
        Ok(all.map(|(name, value)| (name.to_owned(), value)).collect())
    }
}
