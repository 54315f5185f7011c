//! Opening a connection for a sandboxed child, directly or through the operator's own proxy.

use std::net::{SocketAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::future::select_ok;
use http_body_util::Empty;
use hyper::body::Bytes;
use hyper::{Request, header};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::{sleep, timeout};

use super::tunnel::End;
use crate::model::network::{Destination, HostDenial, Network};
use crate::process::environment::{Environment, UPSTREAM_PROXY_PREFIX};

const TIME_LIMIT: Duration = Duration::from_secs(30);
/// How long to wait for one address of a host before also trying the next.
const HEAD_START: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
#[error("refused {}", .denial.explain(.entry))]
pub struct Refused {
    pub entry: String,
    pub denial: HostDenial,
}

/// The operator's own proxy, if there is one.
pub struct Onward(Matcher);

impl Onward {
    pub fn of(environment: &Environment) -> Self {
        let value = |name: &str| {
            let value = environment.get(&format!("{UPSTREAM_PROXY_PREFIX}{name}"));
            value.unwrap_or_default().to_owned()
        };
        let matcher = Matcher::builder()
            .all(value("ALL_PROXY"))
            .http(value("HTTP_PROXY"))
            .https(value("HTTPS_PROXY"))
            .no(value("NO_PROXY"));
        Self(matcher.build())
    }

    fn to(&self, destination: &Destination, scheme: &str) -> Option<Intercept> {
        let address = format!("{scheme}://{destination}").parse().ok()?;
        self.0
            .intercept(&address)
            .filter(|_| !destination.is_local())
    }
}

pub struct Connection {
    pub stream: TcpStream,
    /// Set if `stream` goes to the operator's proxy instead of the destination.
    pub onward: Option<Intercept>,
}

/// Resolves the name once and connects only to an address that passed the check, so DNS rebinding gains nothing.
pub async fn dial(
    destination: &Destination,
    scheme: &str,
    network: &Network,
    onward: &Onward,
) -> Result<Connection> {
    let refused = |denial| Refused {
        entry: destination.as_entry(),
        denial,
    };
    network.judge_name(destination).map_err(refused)?;
    let onward = onward.to(destination, scheme);
    let found = look_up(destination).await;

    let (mut allowed, mut denial) = (Vec::new(), None);
    for address in found.iter().flatten() {
        match network.judge_address(destination, address.ip(), is_own(address)) {
            Ok(()) => allowed.push(*address),
            Err(why) => denial = Some(why),
        }
    }
    // The operator's proxy picks the address itself, so with that proxy one denied address refuses the host.
    if let Some(denial) = denial.filter(|_| allowed.is_empty() || onward.is_some()) {
        return Err(refused(denial).into());
    }
    let stream = match &onward {
        // Ignore a failed lookup: a machine behind a proxy often cannot resolve names.
        Some(proxy) => connect_to_proxy(proxy).await?,
        None => {
            found.with_context(|| format!("cannot look up {}", destination.host))?;
            let stream = connect(&allowed).await;
            stream.with_context(|| format!("cannot connect to {destination}"))?
        }
    };
    stream.set_nodelay(true)?;
    Ok(Connection { stream, onward })
}

async fn look_up(destination: &Destination) -> Result<Vec<SocketAddr>> {
    if let Some(address) = destination.address() {
        return Ok(vec![SocketAddr::new(address, destination.port)]);
    }
    let found = timeout(TIME_LIMIT, lookup_host(destination.to_string())).await??;
    Ok(found.collect())
}

/// Whether `address` belongs to this machine. Connecting a UDP socket sends nothing, and the kernel picks the
/// destination as the source address if it is local.
fn is_own(address: &SocketAddr) -> bool {
    let any = if address.is_ipv4() {
        "0.0.0.0:0"
    } else {
        "[::]:0"
    };
    let source = UdpSocket::bind(any)
        .and_then(|socket| socket.connect(address).and_then(|()| socket.local_addr()));
    source.is_ok_and(|source| source.ip() == address.ip())
}

async fn connect(addresses: &[SocketAddr]) -> Result<TcpStream> {
    ensure!(!addresses.is_empty(), "it has no address");
    let attempts = addresses.iter().zip(0..).map(|(address, turn)| {
        Box::pin(async move {
            if turn > 0 {
                sleep(HEAD_START * turn).await;
            }
            TcpStream::connect(address).await
        })
    });
    Ok(timeout(TIME_LIMIT, select_ok(attempts)).await??.0)
}

/// The proxy's URL may contain a password, so no error message includes it.
async fn connect_to_proxy(proxy: &Intercept) -> Result<TcpStream> {
    let uri = proxy.uri();
    let host = uri.host().filter(|_| uri.scheme_str() == Some("http"));
    let host = host.context(
        "the worker's own proxy can be used onward only if its address starts with http://",
    )?;
    let addresses = lookup_host(format!("{host}:{}", uri.port_u16().unwrap_or(80))).await;
    let addresses: Vec<SocketAddr> = addresses
        .context("cannot look up the worker's own proxy")?
        .collect();
    connect(&addresses)
        .await
        .context("cannot connect to the worker's own proxy")
}

impl Connection {
    /// A stream of bytes to the destination itself.
    pub async fn into_tunnel(self, destination: &Destination) -> Result<End> {
        let Some(proxy) = self.onward else {
            return Ok(self.stream.into());
        };
        let mut request =
            Request::connect(destination.to_string()).header(header::HOST, destination.to_string());
        if let Some(login) = proxy.basic_auth() {
            request = request.header(header::PROXY_AUTHORIZATION, login);
        }
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(self.stream)).await?;
        tokio::task::spawn_local(connection.with_upgrades());
        let response = timeout(
            TIME_LIMIT,
            sender.send_request(request.body(Empty::<Bytes>::new())?),
        )
        .await??;
        if !response.status().is_success() {
            return Err(anyhow!(
                "the worker's own proxy answered {}",
                response.status()
            ));
        }
        hyper::upgrade::on(response).await?.try_into()
    }
}
