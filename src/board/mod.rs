//! The board: a server-rendered web UI on loopback. It runs as its own process, so the daemon listens on no port.

mod actions;
mod charts;
mod diff;
mod draft;
mod front;
mod gate;
mod home;
mod layout;
mod ledger;
mod listings;
mod live;
mod log;
mod markdown;
mod notes;
mod parts;
mod routes;
mod run;
mod task;
mod tasks;
mod visit;

use std::hash::{BuildHasher, Hash, RandomState};
use std::net::Ipv4Addr;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::gate::Gate;
pub use self::gate::PublicOrigin;
use crate::config::location::Location;
use crate::store::Access;
use crate::upgrade;

const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 32 << 10;
const READ_LIMIT: Duration = Duration::from_secs(10);

pub struct ListenAddress {
    /// 0 means any free port.
    pub port: u16,
    pub origin: Option<PublicOrigin>,
}

/// State shared by all requests.
struct Board {
    location: Location,
    gate: Gate,
    /// What the last action did, to be shown once.
    notice: Mutex<Option<layout::Banner>>,
    patches: diff::source::Recent,
    ledger: ledger::Ledger,
    listings: listings::Listings,
}

/// Ignores poisoning, since a panic cannot leave any of the board's state half-changed.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn address(path: &str, query: &[(&str, &str)]) -> String {
    let mut encoder = url::form_urlencoded::Serializer::new(String::new());
    format!("{path}?{}", encoder.extend_pairs(query).finish())
}

/// A short hash of `content`. The hash key is secret, so that nobody can craft a collision.
fn stamp(content: impl Hash) -> String {
    static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    format!("{:x}", KEY.hash_one(content))
}

/// Serves until the process ends. `announce` is called with each login link.
pub async fn serve(location: Location, address: ListenAddress, announce: fn(&str)) -> Result<()> {
    upgrade::open_store(crate::config::load(&location)?, Access::Read).await?;
    let ListenAddress { port, origin } = address;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let router = routes::router(Arc::new(Board {
        location,
        gate: Gate::new(listener.local_addr()?.port(), origin, announce),
        notice: Mutex::default(),
        patches: diff::source::Recent::default(),
        ledger: ledger::Ledger::default(),
        listings: listings::Listings::default(),
    }));
    // `axum::serve` cannot limit the number of connections, or the size and read time of headers.
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = room.clone().acquire_owned().await?;
        let Ok((stream, _)) = listener.accept().await else {
            continue;
        };
        let service = TowerToHyperService::new(router.clone());
        tokio::task::spawn_local(async move {
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(READ_LIMIT)
                .max_header_size(MAX_HEAD_BYTES);
            // A browser that disconnects is not an error.
            builder
                .serve_connection(TokioIo::new(stream), service)
                .await
                .ok();
            drop(place);
        });
    }
}
