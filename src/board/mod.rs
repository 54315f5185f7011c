//! The board: a server-rendered web UI on loopback. It runs as its own process, so the daemon listens on no port.

mod actions;
mod charts;
mod diff;
mod draft;
mod fate;
mod front;
mod gate;
mod home;
mod layout;
mod ledger;
mod listings;
mod live;
mod log;
mod logins;
mod markdown;
mod notes;
mod parts;
mod routes;
mod run;
mod search;
mod task;
mod tasks;
mod visit;
mod wording;
mod worker;

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde::Serialize;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::gate::Gate;
pub use self::gate::{Announce, PublicOrigin};
pub use self::logins::Logins;
use crate::config::location::Location;
use crate::config::state::StateDir;
use crate::store::Access;
use crate::upgrade;

const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 32 << 10;
const READ_LIMIT: Duration = Duration::from_secs(10);
const PAUSE_AFTER_A_FAILED_ACCEPT: Duration = Duration::from_millis(100);
const USUAL_PORTS: std::ops::Range<u16> = 7000..8000;

pub struct ListenAddress {
    /// `None` means the usual port or, if that is taken, any free one.
    pub port: Option<u16>,
    pub origin: Option<PublicOrigin>,
}

/// State shared by all requests.
struct Board {
    location: Location,
    gate: Gate,
    /// For each browser, what its last action did, to be shown once.
    notices: Mutex<HashMap<String, layout::Banner>>,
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

/// A hash of `content`, for which nobody can craft a collision.
fn stamp(content: impl Serialize) -> String {
    let json = serde_json::to_vec(&content).expect("a stamp's content is plain data");
    let hash = Sha256::digest(json);
    hash.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A port that follows from the state folder, so that a board keeps its address and each identity has its own.
pub fn usual_port(state: &StateDir) -> u16 {
    let hash = Sha256::digest(state.path().as_os_str().as_bytes());
    let number = u16::from_be_bytes([hash[0], hash[1]]);
    USUAL_PORTS.start + number % (USUAL_PORTS.end - USUAL_PORTS.start)
}

async fn listen(port: Option<u16>, state: &StateDir) -> Result<TcpListener> {
    let on_loopback = |port| (Ipv4Addr::LOCALHOST, port).into();
    let wanted = port.unwrap_or_else(|| usual_port(state));
    let mut addresses: Vec<std::net::SocketAddr> = vec![on_loopback(wanted)];
    addresses.extend(port.is_none().then(|| on_loopback(0)));
    let listener = TcpListener::bind(&addresses[..]).await;
    listener.with_context(|| format!("cannot listen on port {wanted}; choose another with --port"))
}

/// Serves until the process ends. `announce` is called with each login link.
pub async fn serve(
    location: Location,
    address: ListenAddress,
    announce: Option<Announce>,
) -> Result<()> {
    let config = crate::config::load(&location)?;
    let state = config.state.clone();
    upgrade::open_store(config, Access::Read).await?;
    state.create()?;
    let listener = listen(address.port, &state).await?;
    let port = listener.local_addr()?.port();
    let router = routes::router(Arc::new(Board {
        location,
        gate: Gate::new(Logins::of(&state), port, address.origin, announce)?,
        notices: Mutex::default(),
        patches: diff::source::Recent::default(),
        ledger: ledger::Ledger::default(),
        listings: listings::Listings::default(),
    }));
    // `axum::serve` cannot limit the number of connections, or the size and read time of headers.
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = room.clone().acquire_owned().await?;
        let Ok((stream, _)) = listener.accept().await else {
            // With no descriptor to spare, the next try would fail at once.
            tokio::time::sleep(PAUSE_AFTER_A_FAILED_ACCEPT).await;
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
