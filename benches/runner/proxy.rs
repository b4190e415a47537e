//! What the proxy adds to a tool's request.

use std::time::{Duration, Instant};

use crate::latency::median;
use crate::package::Package;

/// With this argument the benchmark is a command agent.
pub const CLIENT: &str = "--proxy-client";
const REQUESTS: usize = 300;
const BODY: &str = r#"{"messages": [{}, {"content": "answer"}]}"#;

async fn millis(client: &reqwest::Client, url: &str) -> f64 {
    let mut all = Vec::new();
    for _ in 0..REQUESTS {
        let started = Instant::now();
        client
            .post(url)
            .body(BODY)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap()
            .bytes()
            .await
            .unwrap();
        all.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    median(all)
}

#[tokio::main(flavor = "current_thread")]
pub async fn client(host: &str, result_file: &str) {
    #[allow(deprecated, reason = "it is the provider that the runner has")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder;
    let [kept, direct, new] =
        [builder(), builder().no_proxy(), builder().pool_max_idle_per_host(0)]
            .map(|it| it.build().unwrap());
    let model = std::env::var("OPENAI_BASE_URL").unwrap() + "/chat/completions";
    let asked = direct
        .post(model)
        .bearer_auth(std::env::var("OPENAI_API_KEY").unwrap())
        .body(r#"{"messages": [{"role": "user", "content": "x"}]}"#);
    asked.send().await.unwrap();
    let relayed = millis(&kept, host).await - millis(&direct, host).await;
    let [mocked, with_handshake] =
        [millis(&kept, "https://pay.test/").await, millis(&new, "https://pay.test/").await];
    let text = format!(
        "proxy: adds {relayed:.2} ms; a mocked HTTPS request takes {mocked:.2} ms in all, and {with_handshake:.2} ms on a new connection"
    );
    std::fs::write(result_file, text).unwrap();
}

pub fn measure() -> String {
    let (host, this) = (crate::endpoint::start(Duration::ZERO), std::env::current_exe().unwrap());
    // A sandbox would let the client neither ask the endpoint directly nor write down its result.
    let agent = format!(
        "[package.metadata.agent-test]\nsandbox = false\nagents.a.command = [{this:?}, '{CLIENT}', '{host}', '${{{{ package }}}}/result']"
    );
    let case = "objective = 'x'\nmocks.llm.default_response = 'x'\nmocks.http = [{ request = 'POST https://pay.test/', times = 'always' }]\nassertions = [{ type = 'no_error' }]";
    let package = Package::new(&agent).files("scenario", case, 1);
    package.run(&[]);
    std::fs::read_to_string(package.root.path().join("result")).unwrap()
}
