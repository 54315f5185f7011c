//! The PostgreSQL store, which a fleet shares. It connects on first use, and reconnects if the connection is lost.

mod address;
pub mod copy;
mod link;
mod options;
mod tls;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, Notify};
use tokio::time::{Instant, timeout};
use tokio_postgres::error::SqlState;

use self::address::Address;
use self::link::Connection;
use super::unreadable::{Unreadable, parse_row};
use super::{Access, Conversion, Statement};
use crate::config::secrets;
use crate::model::error::bad_input;

const TIME_LIMIT: Duration = Duration::from_secs(15);
/// After a timeout, calls fail immediately for this long, so that a pass does not wait out one timeout per call.
const FAIL_FAST_PERIOD: Duration = Duration::from_secs(3);
/// A new id is the highest plus one, so when writers race, all but one must retry.
const MAX_RACES: u32 = 100;

/// The database cannot be reached. A later retry may succeed.
#[derive(Debug, Clone, thiserror::Error)]
#[error(
    "cannot reach the store {place}: {cause}; check that its server is up, and the URL in {variable}"
)]
pub struct Unreachable {
    place: String,
    variable: String,
    cause: String,
}

pub struct Postgres {
    address: Address,
    variable: String,
    access: Access,
    conversion: Conversion,
    /// The worker's name if this process is the worker itself. `None` for a command that acts on its behalf.
    serves_as: Option<String>,
    link: Mutex<Option<Connection>>,
    timed_out: RefCell<Option<(Instant, Unreachable)>>,
    pub news: Rc<Notify>,
    /// How far the database's clock is ahead of ours.
    pub skew: Cell<SignedDuration>,
}

impl Postgres {
    /// `variable` names the environment variable that holds the URL.
    pub fn new(
        variable: &str,
        access: Access,
        serves_as: Option<String>,
        conversion: Conversion,
    ) -> Result<Self> {
        let url = secrets::require(variable, "store_url_env")?;
        Ok(Self {
            address: Address::parse(&url).map_err(|error| {
                bad_input!("cannot use the URL in {variable} (`store_url_env`): {error:#}")
            })?,
            variable: variable.to_owned(),
            access,
            conversion,
            serves_as,
            link: Mutex::default(),
            timed_out: RefCell::default(),
            news: Rc::default(),
            skew: Cell::default(),
        })
    }

    pub fn place(&self) -> &str {
        &self.address.place
    }

    /// Whether the database has no tables yet. Does not create any.
    pub async fn is_blank(&self) -> Result<bool> {
        let (_, version) = self.open_link(Rc::default()).await?;
        Ok(version == 0)
    }

    /// Opens a connection, and also returns the store's format.
    async fn open_link(&self, news: Rc<Notify>) -> Result<(Connection, usize)> {
        let opened = async {
            let link = Connection::open(&self.address, news).await?;
            let version = link.version().await?;
            Ok((link, version))
        };
        self.with_time_limit(opened).await
    }

    pub async fn rows<T: DeserializeOwned>(&self, statement: &Statement) -> Result<Vec<T>> {
        let rows = self
            .attempt(async |link| link.rows(statement).await)
            .await?;
        let parsed: Result<_, _> = rows.into_iter().map(parse_row).collect();
        let place = self.place();
        parsed.map_err(|error| match error {
            Unreadable::Newer(_) => anyhow!("cannot use the store {place}: {error}"),
            Unreadable::Damaged(_) => {
                anyhow!("the store {place} is damaged ({error}); restore a backup")
            }
        })
    }

    pub async fn write(&self, statements: &[Statement]) -> Result<bool> {
        self.attempt(async |link| link.write(statements).await)
            .await
    }

    /// Wakes the other workers. Errors are ignored, since their next poll has the same effect.
    pub async fn announce(&self) {
        self.attempt(async |link| Ok(link.client.batch_execute("NOTIFY agent_worker").await?))
            .await
            .ok();
    }

    pub async fn read_clock(&self) -> Result<()> {
        self.attempt(async |link| self.measure_skew(link).await)
            .await
    }

    async fn measure_skew(&self, link: &mut Connection) -> Result<()> {
        let clock = Statement::new(
            "SELECT CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS BIGINT) AS now",
            Vec::new(),
        );
        let asked_at = Timestamp::now();
        let theirs = link
            .rows(&clock)
            .await?
            .first()
            .and_then(|row| row["now"].as_i64())
            .unwrap_or_default();
        // Measured from before the query, so our estimate of the database's clock is never behind.
        // A time that another worker has just stored then never seems to be in the future.
        self.skew
            .set(Timestamp::from_microsecond(theirs)?.duration_since(asked_at));
        Ok(())
    }

    async fn connect(&self) -> Result<Connection> {
        let (mut link, version) = self.open_link(self.news.clone()).await?;
        // Migrating a long history is slow, so this step has no timeout.
        let migrated = link
            .bring_up_to_date(version, self.access, self.conversion)
            .await;
        migrated.map_err(|error| self.explain(error))?;
        let introduced = async {
            if let Some(worker) = &self.serves_as {
                link.serve_as(worker).await?;
            }
            self.measure_skew(&mut link).await
        };
        self.with_time_limit(introduced).await?;
        Ok(link)
    }

    async fn attempt<T>(&self, work: impl AsyncFn(&mut Connection) -> Result<T>) -> Result<T> {
        let mut kept = self.link.lock().await;
        let link = match kept.take().filter(|link| !link.client.is_closed()) {
            Some(link) => kept.insert(link),
            None => kept.insert(self.connect().await?),
        };
        let attempts = async {
            let mut races = 0;
            loop {
                match work(link).await {
                    Err(error) if is_a_race(&error) && races < MAX_RACES => races += 1,
                    done => return done,
                }
            }
        };
        self.with_time_limit(attempts)
            .await
            .inspect_err(|error| _ = kept.take_if(|_| error.is::<Unreachable>()))
    }

    async fn with_time_limit<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        if let Some((_, error)) = self
            .timed_out
            .borrow()
            .as_ref()
            .filter(|(at, _)| at.elapsed() < FAIL_FAST_PERIOD)
        {
            return Err(error.clone().into());
        }
        let Ok(done) = timeout(TIME_LIMIT, work).await else {
            let error = self.unreachable("no answer came in time".to_owned());
            self.timed_out
                .replace(Some((Instant::now(), error.clone())));
            return Err(error.into());
        };
        done.map_err(|error| self.explain(error))
    }

    fn unreachable(&self, cause: String) -> Unreachable {
        Unreachable {
            place: self.place().to_owned(),
            variable: self.variable.clone(),
            cause,
        }
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let (place, driver) = (self.place(), error.downcast_ref::<tokio_postgres::Error>());
        let root = error.root_cause();
        let is_io = root
            .downcast_ref::<std::io::Error>()
            .is_some_and(|io| io.kind() != std::io::ErrorKind::InvalidData);
        match driver.map(|driver| (driver, driver.as_db_error())) {
            // SQLSTATE classes: connection exception, insufficient resources, operator intervention.
            Some((_, Some(said))) if ["08", "53", "57"].contains(&&said.code().code()[..2]) => {
                self.unreachable(said.message().to_owned()).into()
            }
            Some((_, Some(said)))
                if error
                    .chain()
                    .next()
                    .is_some_and(|first| first.is::<tokio_postgres::Error>()) =>
            {
                anyhow!(
                    "cannot use the store {place}: {}; check the URL in {}, and the rights of its user",
                    said.message(),
                    self.variable
                )
            }
            Some((driver, None)) if driver.is_closed() || is_io => {
                self.unreachable(root.to_string()).into()
            }
            _ if tls::is_unknown_issuer(root) => anyhow!(
                "cannot use the store {place}: its certificate has no trusted root; name the root's file with `sslrootcert`"
            ),
            _ => anyhow!("cannot use the store {place}: {error:#}"),
        }
    }
}

fn is_a_race(error: &anyhow::Error) -> bool {
    let code = error
        .downcast_ref::<tokio_postgres::Error>()
        .and_then(tokio_postgres::Error::code);
    [SqlState::UNIQUE_VIOLATION, SqlState::T_R_DEADLOCK_DETECTED]
        .iter()
        .any(|race| code == Some(race))
}
