//! A sandboxed child's only network access: an HTTP proxy and forwarded ports.

mod dial;
mod tunnel;

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_local;

pub use self::dial::Onward;
use self::dial::{Connection, Refused};
use super::PROXY_PORT;
use crate::model::network::{Destination, HostDenial, Network};
use crate::model::traffic::Traffic;

/// Further connections wait. Each uses up to six descriptors, and the keeper needs some for itself.
const MAX_CONNECTIONS: usize = 150;
/// For this long after a registry is refused, every remote host but the CLI's service is refused too, so that no tool
/// falls back to another registry.
const REGISTRY_FALLBACK_WINDOW: Duration = Duration::from_mins(1);
/// Hop-by-hop headers, which a proxy does not forward.
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

type ProxyResponse = hyper::Response<Either<Incoming, Full<Bytes>>>;
/// One of the [`MAX_CONNECTIONS`].
type ConnectionSlot = Rc<OwnedSemaphorePermit>;

pub struct Proxy {
    network: Network,
    onward: Onward,
    traffic: RefCell<Traffic>,
    registry_refused_at: Cell<Option<Instant>>,
    places: Arc<Semaphore>,
}

impl Proxy {
    pub fn new(network: Network, onward: Onward) -> Rc<Self> {
        Rc::new(Self {
            network,
            onward,
            traffic: RefCell::default(),
            registry_refused_at: Cell::default(),
            places: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
        })
    }

    pub fn traffic(&self) -> Traffic {
        self.traffic.borrow().clone()
    }

    pub fn has_refused_a_registry(&self) -> bool {
        self.registry_refused_at.get().is_some()
    }

    /// Serves a `listener` on the sandbox's loopback: as a proxy on [`PROXY_PORT`], and otherwise as a forwarded port.
    pub async fn serve(self: Rc<Self>, listener: std::net::TcpListener) -> Result<()> {
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let listener = TcpListener::from_std(listener)?;
        loop {
            let Ok((client, _)) = listener.accept().await else {
                // Most likely the process is out of descriptors, which is temporary.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            client.set_nodelay(true).ok();
            let place = Rc::new(self.places.clone().acquire_owned().await?);
            // Errors are dropped here: the child reports a broken connection itself.
            match port {
                PROXY_PORT => spawn_local(self.clone().answer_requests(client, place)),
                _ => spawn_local(self.clone().forward(client, port, place)),
            };
        }
    }

    async fn forward(
        self: Rc<Self>,
        client: TcpStream,
        port: u16,
        _place: ConnectionSlot,
    ) -> Result<()> {
        let line = self.dial(&Destination::local(port), "http").await?;
        tunnel::join(client.into(), line.stream.into()).await
    }

    async fn answer_requests(
        self: Rc<Self>,
        client: TcpStream,
        place: ConnectionSlot,
    ) -> Result<()> {
        let service = service_fn(|request| {
            let (proxy, place) = (self.clone(), place.clone());
            async move {
                let response = proxy.answer(request, place).await;
                Ok::<_, Infallible>(response.unwrap_or_else(|error| complaint(&error)))
            }
        });
        let connection = http1::Builder::new().serve_connection(TokioIo::new(client), service);
        Ok(connection.with_upgrades().await?)
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        place: ConnectionSlot,
    ) -> Result<ProxyResponse> {
        let uri = request.uri();
        let is_a_tunnel = request.method() == Method::CONNECT;
        if !is_a_tunnel && uri.scheme_str() != Some("http") {
            bail!("this is a proxy, which takes CONNECT and http:// addresses");
        }
        let port = uri.port_u16().unwrap_or(if is_a_tunnel { 443 } else { 80 });
        let destination = uri.host().and_then(|host| Destination::new(host, port));
        let destination = destination.context("the request names no host")?;
        if !is_a_tunnel {
            return self.relay(request, &destination).await;
        }

        let server = self
            .dial(&destination, "https")
            .await?
            .into_tunnel(&destination)
            .await?;
        spawn_local(async move {
            let _place = place;
            let client = hyper::upgrade::on(request).await?;
            tunnel::join(client.try_into()?, server).await
        });
        Ok(ProxyResponse::new(Either::Right(Full::default())))
    }

    /// Forwards one plain HTTP request over a new connection.
    async fn relay(
        &self,
        mut request: Request<Incoming>,
        destination: &Destination,
    ) -> Result<ProxyResponse> {
        let Connection { stream, onward } = self.dial(destination, "http").await?;
        // Send the host that was checked, whatever `Host` header the child gave.
        let host = match destination.port {
            80 => destination.host.to_string(),
            _ => destination.to_string(),
        };
        let path = request
            .uri()
            .path_and_query()
            .map_or("/", |path| path.as_str());
        let target: Uri = match onward {
            Some(_) => format!("http://{host}{path}").parse()?,
            None => path.parse()?,
        };
        *request.uri_mut() = target;
        let headers = request.headers_mut();
        remove_hop_headers(headers);
        headers.insert(header::HOST, HeaderValue::try_from(host)?);
        if let Some(login) = onward.as_ref().and_then(|onward| onward.basic_auth()) {
            headers.insert(header::PROXY_AUTHORIZATION, login.clone());
        }

        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        spawn_local(connection);
        let mut response = sender.send_request(request).await?;
        remove_hop_headers(response.headers_mut());
        Ok(response.map(Either::Left))
    }

    async fn dial(&self, destination: &Destination, scheme: &str) -> Result<Connection> {
        let entry = destination.as_entry();
        let is_a_registry = self.network.registries.all.contains(&entry);
        let mut line = dial::dial(destination, scheme, &self.network, &self.onward).await;
        let refused_at = self.registry_refused_at.get();
        let may_stand_in = refused_at.is_some_and(|time| time.elapsed() < REGISTRY_FALLBACK_WINDOW)
            && !destination.is_local()
            && !self.network.is_the_service(destination);
        match &line {
            Err(error) if is_a_registry && error.is::<Refused>() => {
                self.registry_refused_at.set(Some(Instant::now()))
            }
            Ok(_) if may_stand_in => {
                let denial = HostDenial::AfterARegistry;
                line = Err(Refused { entry, denial }.into());
            }
            _ => {}
        }
        let mut traffic = self.traffic.borrow_mut();
        match line.as_ref().map_err(anyhow::Error::downcast_ref) {
            Ok(_) => traffic.note_reached(destination.as_entry()),
            Err(Some(Refused { entry, denial })) => {
                traffic.note_refused(entry.clone(), denial.clone())
            }
            Err(None) => {}
        }
        line
    }
}

fn remove_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}

fn complaint(error: &anyhow::Error) -> ProxyResponse {
    let text = format!("agent-worker's sandbox: {error:#}\n");
    let mut response = ProxyResponse::new(Either::Right(text.into()));
    *response.status_mut() = if error.is::<Refused>() {
        StatusCode::FORBIDDEN
    } else {
        StatusCode::BAD_GATEWAY
    };
    response
}
