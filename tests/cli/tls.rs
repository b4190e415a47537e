//! An endpoint behind TLS, with a certificate that the test makes.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::support::{Project, Stub, stub};

/// The endpoint, and its certificate in PEM.
fn endpoint(name: &str) -> (Stub, String) {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[allow(deprecated, reason = "it is the provider that the runner has")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = Arc::new(
        config
            .with_no_client_auth()
            .with_single_cert(vec![made.cert.der().clone()], key.into())
            .unwrap(),
    );
    let secure = move |stream: TcpStream| {
        ServerConnection::new(Arc::clone(&config))
            .map(|it| StreamOwned::new(it, stream))
            .map_err(io::Error::other)
    };
    let mut stub =
        Stub::through(secure, |_, stream| stream.write_all(stub::text("Hello.").as_bytes()));
    stub.url = stub.url.replace("http:", "https:");
    (stub, made.cert.pem())
}

#[test]
fn the_key_goes_only_to_an_endpoint_whose_certificate_is_trusted_and_has_its_name() {
    let ((honest, honest_pem), (misnamed, misnamed_pem)) =
        (endpoint("127.0.0.1"), endpoint("elsewhere.invalid"));
    let run = |stub: &Stub, trusted: &str| {
        let project = Project::bare();
        let path = project.root.join("trusted.pem");
        let project = project.env("SSL_CERT_FILE", path.to_str().unwrap()).env("SSL_CERT_DIR", "");
        let case = "agent = 'builtin'\nobjective = 'Hi.'\nassertions = [{ type = 'output_equals', value = 'Hello.' }]";
        project.file("trusted.pem", trusted).live(stub).case("human-live/a", case).run("")
    };
    for stub in [&honest, &misnamed] {
        run(stub, &misnamed_pem).exits(106).says("certificate");
        assert!(stub.requests().is_empty());
    }
    run(&honest, &honest_pem).exits(0);
    assert!(honest.requests()[0].head.contains(stub::KEY));
}
