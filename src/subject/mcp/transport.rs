//! Both transports as one type, since rmcp's whole client is compiled anew for each type.

use std::borrow::Cow;
use std::io;

use futures_util::future::Either;
use futures_util::{StreamExt, TryFutureExt};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransport;

use super::stdio::Messages;

pub enum Transport {
    Stdio(Messages),
    Http(StreamableHttpClientTransport<reqwest::Client>),
}

impl rmcp::transport::Transport<RoleClient> for Transport {
    type Error = io::Error;

    fn name() -> Cow<'static, str> {
        "MCP".into()
    }

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        match self {
            Self::Stdio(messages) => Either::Left(std::future::ready(messages.send(&message))),
            Self::Http(http) => Either::Right(http.send(message).map_err(io::Error::other)),
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        match self {
            Self::Stdio(messages) => messages.incoming.next().await,
            Self::Http(http) => http.receive().await,
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        match self {
            // `Pipes` closes the server's stdin, when its turn has come.
            Self::Stdio(_) => Ok(()),
            Self::Http(http) => http.close().await.map_err(io::Error::other),
        }
    }
}
