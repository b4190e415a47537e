//! The two ways in: the proxy's port, and the port of each named service.

use std::io;
use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::body::Body;
use axum::http::uri::Authority as HostAndPort;
use axum::http::{Method, Request, Response};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use regex::bytes::Regex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::authority::Authority;
use super::{Traffic, Via, WEB_PORTS};
use crate::base::sync::pause;

const TLS_HANDSHAKE: u8 = 0x16;
/// A client that says nothing for this long waits for the server to speak first, as with MySQL or SMTP.
const FIRST_WORD: Duration = Duration::from_millis(100);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A request that asks for another protocol, such as WebSocket, is passed through like any other bytes.
fn is_plain_http(start: &[u8]) -> bool {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r"(?-u)^[A-Z-]{3,20} (?:/|\*|https?://)\S*(?: HTTP/1\.|$)",
            r"(?i-u)\r\nupgrade: *websocket",
        ]
        .map(|it| Regex::new(it).expect("it is valid"))
    });
    PATTERNS[0].is_match(start) && !PATTERNS[1].is_match(start)
}

impl Traffic {
    /// `service` is `None` for the proxy.
    pub(super) fn listen(self: &Arc<Self>, listener: TcpListener, service: Option<String>) {
        let traffic = Arc::clone(self);
        self.spawn(async move {
            loop {
                let Ok((client, _)) = listener.accept().await else {
                    // As when the runner is out of file descriptors.
                    pause(FIRST_WORD).await;
                    continue;
                };
                let _ = client.set_nodelay(true);
                let (it, service) = (Arc::clone(&traffic), service.clone());
                traffic.spawn(async move {
                    match service {
                        Some(name) => drop(it.serve_front(client, name).await),
                        None => it.serve_http(Box::new(client), Via::Proxy).await,
                    }
                });
            }
        });
    }

    fn serve_http(self: Arc<Self>, client: Box<dyn Stream>, via: Via) -> BoxFuture<'static, ()> {
        let traffic = Arc::clone(&self);
        let answer = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (traffic, via) = (Arc::clone(&self), via.clone());
            async move {
                match request
                    .uri()
                    .authority()
                    .filter(|_| request.method() == Method::CONNECT)
                    .cloned()
                {
                    Some(to) => Ok(traffic.accept_tunnel(request, to)),
                    None => traffic.exchange(request.map(Body::new), &via).await,
                }
            }
            .boxed()
        });
        let mut server = hyper::server::conn::http1::Builder::new();
        server.auto_date_header(false);
        let served = server.serve_connection(TokioIo::new(client), answer).with_upgrades();
        served
            .map(move |ending| {
                if let Some(cause) = ending.err().filter(|it| it.is_parse() && traffic.is_heeding())
                {
                    traffic.lose_sight(&format!("a request could not be read: {cause}"));
                }
            })
            .boxed()
    }

    fn accept_tunnel(
        self: &Arc<Self>,
        request: Request<Incoming>,
        to: HostAndPort,
    ) -> Response<Body> {
        let traffic = Arc::clone(self);
        self.spawn(async move {
            if let Ok(client) = hyper::upgrade::on(request).await {
                let _ = traffic.serve_tunnel(Box::new(TokioIo::new(client)), to).await;
            }
        });
        Response::default()
    }

    async fn serve_tunnel(
        self: Arc<Self>,
        client: Box<dyn Stream>,
        to: HostAndPort,
    ) -> io::Result<()> {
        let (host, port) = (to.host().trim_matches(['[', ']']), to.port_u16().unwrap_or(443));
        if self.is_own(host, port) {
            return pass_through(client, connect(host, port).await?, |_| {}).await;
        }
        let (mut client, address) = (BufReader::new(client), format!("{}:{port}", to.host()));
        // A client may open a connection well before it needs it.
        let patience = if WEB_PORTS.contains(&port) { Duration::MAX } else { 10 * FIRST_WORD };
        let start = tokio::time::timeout(patience, client.fill_buf()).await;
        let is_silent = start.is_err();
        let start = start.unwrap_or(Ok(&[]))?;
        if start.is_empty() && !is_silent {
            return Ok(());
        }
        let (is_tls, is_allowed) = (start.first() == Some(&TLS_HANDSHAKE), self.allows(host, port));
        // Node asks for a tunnel even for plain HTTP.
        if is_plain_http(start) {
            self.serve_http(Box::new(client), Via::Tunnel(format!("http://{address}"))).await;
        } else if is_tls && (!is_allowed || self.must_read(&format!("https://{address}"))) {
            let config = Authority::of_the_run()
                .and_then(|it| it.config_for(host))
                .map_err(io::Error::other)?;
            match tokio_rustls::TlsAcceptor::from(config).accept(client).await {
                Ok(client) => {
                    self.serve_http(Box::new(client), Via::Tunnel(format!("https://{address}")))
                        .await
                }
                Err(_) => self.note_refusal(&address, is_allowed),
            }
        } else {
            let is_open = is_allowed && self.reaches_the_world();
            self.note_bytes(&address, &[], !is_allowed);
            if is_silent && self.must_read(&format!("https://{address}")) {
                self.lose_sight(&format!(
                    "a connection to {address} was idle at first, so it was not read"
                ));
            }
            if is_open {
                let note = |_: &[u8]| self.note_bytes(&address, &[], false);
                return pass_through(Box::new(client), connect(host, port).await?, note).await;
            }
        }
        Ok(())
    }

    async fn serve_front(self: Arc<Self>, client: TcpStream, service: String) -> io::Result<()> {
        let (backend, mut start) = (self.backend_of(&service), [0; 4096]);
        let peeked = tokio::time::timeout(FIRST_WORD, client.peek(&mut start)).await;
        let server = match (backend, peeked) {
            (None, _) => None,
            (_, Ok(length)) if is_plain_http(&start[..*length.as_ref().unwrap_or(&0)]) => None,
            (Some(port), Ok(_)) => Some(connect("localhost", port).await?),
            (Some(port), Err(_)) => {
                let (server, mut greeting) = (connect("localhost", port).await?, [0]);
                tokio::select! {
                    _ = server.peek(&mut greeting) => Some(server),
                    length = client.peek(&mut start) => Some(server).filter(|_| !is_plain_http(&start[..length.unwrap_or(0)])),
                }
            }
        };
        match server {
            Some(server) => {
                self.note_bytes(&service, &[], false);
                pass_through(Box::new(client), server, |bytes| {
                    self.note_bytes(&service, bytes, false)
                })
                .await
            }
            None => {
                self.serve_http(Box::new(client), Via::Service(service)).await;
                Ok(())
            }
        }
    }
}

async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let server = match host {
        "localhost" => match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
            Err(_) => TcpStream::connect((host, port)).await,
            connected => connected,
        },
        _ => TcpStream::connect((host, port)).await,
    }?;
    server.set_nodelay(true).map(|()| server)
}

/// `sees` gets what the client sends, before the server does.
async fn pass_through(
    client: Box<dyn Stream>,
    server: TcpStream,
    sees: impl Fn(&[u8]),
) -> io::Result<()> {
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) =
        (tokio::io::split(client), server.into_split());
    let up = async {
        let mut bytes = vec![0; 64 << 10];
        while let length @ 1.. = from_client.read(&mut bytes).await? {
            sees(&bytes[..length]);
            to_server.write_all(&bytes[..length]).await?;
        }
        to_server.shutdown().await
    };
    let down = async {
        tokio::io::copy(&mut from_server, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(up, down).map(drop)
}
