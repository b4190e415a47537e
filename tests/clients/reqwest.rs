//! An HTTP client for the tests: `METHOD URL [BODY [HEADER]...]`. It prints the status, the headers and the body.

use std::io::Write;
use std::time::Duration;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    #[allow(deprecated, reason = "it is the provider that the runner has")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let args: Vec<_> = std::env::args().skip(1).collect();
    let mut client = reqwest::Client::builder().timeout(Duration::from_secs(20));
    // As a client that has its roots built in does. To load the system's is slow, too.
    if std::env::var_os("TRUSTS_NOBODY").is_some() || args[1].starts_with("http:") {
        client = client.tls_certs_only([]);
    }
    let mut request = client.build()?.request(args[0].parse()?, &args[1]);
    if let Some(body) = args.get(2) {
        request = request.body(body.clone());
    }
    for (name, value) in args.iter().skip(3).filter_map(|it| it.split_once(": ")) {
        request = request.header(name, value);
    }
    let response = request.send().await?;
    println!("{} {:?}", response.status().as_u16(), response.headers());
    Ok(std::io::stdout().write_all(&response.bytes().await?)?)
}
