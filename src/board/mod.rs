//! The board: a page on loopback, rendered here. It is its own process, so the daemon listens on no
//! port.

mod charts;
mod gate;
mod home;
mod layout;
mod routes;
mod run;

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::gate::Gate;
use crate::config::location::Location;
use crate::store::{Access, Store};

const MAX_CONNECTIONS: usize = 128;
const MAX_HEAD_BYTES: usize = 32 << 10;
const READ_LIMIT: Duration = Duration::from_secs(10);

struct Board {
    location: Location,
    gate: Gate,
    /// What the last action did, to be shown once.
    notice: RefCell<Option<String>>,
    trackers_read_at: Cell<Option<Instant>>,
}

/// Serves until the process is ended. `announce` is given each link that opens the board.
pub async fn serve(location: Location, port: u16, announce: fn(&str)) -> Result<()> {
    Store::open(&crate::config::load(&location)?, Access::Read).await?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .with_context(|| format!("cannot listen on port {port}; choose another with --port"))?;
    let gate = Gate::new(listener.local_addr()?.port(), announce);
    let board = Rc::new(Board {
        location,
        gate,
        notice: RefCell::default(),
        trackers_read_at: Cell::default(),
    });
    let room = std::sync::Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = room.clone().acquire_owned().await?;
        let Ok((stream, _)) = listener.accept().await else {
            continue;
        };
        let board = board.clone();
        tokio::task::spawn_local(async move {
            let service =
                service_fn(|request| async { Ok::<_, Infallible>(board.answer(request).await) });
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(READ_LIMIT)
                .max_header_size(MAX_HEAD_BYTES);
            // A browser that goes away is no failure.
            builder
                .serve_connection(TokioIo::new(stream), service)
                .await
                .ok();
            drop(place);
        });
    }
}
