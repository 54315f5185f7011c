//! The loop, and the I/O around the lifecycle's decisions.

mod child;
mod control;
mod daemon;
mod deliver;
mod drive;
mod fleet;
mod holds;
mod inspect;
mod jobs;
mod launch;
mod log;
mod notifier;
mod pass;
mod progress;
mod prune;
mod reserve;
mod wake_up;
mod watchdog;
mod workplace;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::IsTerminal;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};

use self::control::{Control, Stopping, Wish};
use self::fleet::Heartbeat;
use self::notifier::Notifier;
pub use self::pass::Pass;
use self::watchdog::Watchdog;
use crate::config::{Config, Org};
use crate::memory::OrgMemory;
use crate::model::admission::Refusal;
use crate::model::hold::HoldReason;
use crate::model::run::Run;
use crate::store::{Access, Store};
use crate::tracker::{self, Tracker};

/// How long a stopping worker waits on the tracker for each step of the run that it is finishing.
const DRAIN_GRACE: Duration = Duration::from_secs(20);
/// And once it is interrupted: enough for a shared store to take the run's cost.
const INTERRUPT_GRACE: Duration = Duration::from_secs(1);

pub struct Worker {
    config: Rc<Config>,
    store: Store,
    trackers: HashMap<String, Box<dyn Tracker>>,
    control: Control,
    watchdog: Watchdog,
    notifier: Rc<Notifier>,
    /// Whether a person is watching, who would like to see progress.
    attended: bool,
    /// The standing problems already logged, by topic.
    logged: RefCell<HashMap<String, BTreeSet<String>>>,
    /// What kept something from starting, in this pass.
    refusals: RefCell<Vec<Refusal>>,
    announced: RefCell<BTreeSet<HoldReason>>,
    /// By run id.
    stuck: RefCell<HashMap<String, pass::Stuck>>,
    /// The id of the run that was last reserved, and its task's text as it was read for that.
    task_text: Cell<Option<(String, String)>>,
    heartbeat: Option<Heartbeat>,
    _lock: Option<File>,
}

impl Worker {
    /// Takes the state folder in the name of `command`, and starts the log.
    pub async fn start(config: Config, command: &str, cost_on_stdout: bool) -> Result<Self> {
        let lock = config.state.take_lock(command)?;
        log::start(&config.state, cost_on_stdout);
        let store = Store::open(&config, Access::Serve).await?;
        let mut worker = Self::assemble(config, store, Some(lock))?;
        worker.heartbeat = Heartbeat::start(&worker.config, &worker.store).await;
        Ok(worker)
    }

    fn assemble(config: Config, store: Store, lock: Option<File>) -> Result<Self> {
        let (config, control) = (Rc::new(config), Control::listen()?);
        Ok(Self {
            notifier: Notifier::start(&config, &store),
            trackers: open_trackers(&config, &store),
            config,
            store,
            watchdog: Watchdog::start(&control),
            control,
            attended: std::io::stderr().is_terminal(),
            logged: RefCell::default(),
            refusals: RefCell::default(),
            announced: RefCell::default(),
            stuck: RefCell::default(),
            task_text: Cell::default(),
            heartbeat: None,
            _lock: lock,
        })
    }

    /// What `once` does after its pass.
    pub async fn wind_up(mut self) {
        self.prune().await;
        tokio::join!(self.notifier.finish(), self.notifier.beat(true));
        self.sign_off().await;
    }

    async fn configure(&mut self, config: Config) {
        self.trackers = open_trackers(&config, &self.store);
        self.config = Rc::new(config);
        self.notifier.configure(&self.config);
        self.heartbeat = Heartbeat::start(&self.config, &self.store).await;
    }

    fn tracker(&self, org: &Org) -> &dyn Tracker {
        self.trackers[&org.name].as_ref()
    }

    fn memory<'a>(&'a self, org: &'a Org) -> OrgMemory<'a> {
        OrgMemory { config: &self.config, org, tracker: self.tracker(org), store: &self.store }
    }

    fn org_of(&self, run: &Run) -> Result<&Org> {
        self.config.find_org(&run.org).with_context(|| {
            format!(
                "its org `{}` is not in {}; put it back, so that the run can be settled",
                run.org,
                self.config.path.display()
            )
        })
    }

    /// Awaits a step that may wait on a tracker. A stopping worker gives it up, which is as safe as
    /// a crash: at once, or after a grace if the step belongs to the `current` run.
    async fn step<T>(&self, current: bool, step: impl Future<Output = Result<T>>) -> Result<T> {
        self.watchdog.expect(Duration::ZERO);
        let out_of_patience = async {
            self.control.wished(Wish::Drain).await;
            if current {
                tokio::time::timeout(DRAIN_GRACE, self.control.wished(Wish::Interrupt)).await.ok();
                tokio::time::sleep(INTERRUPT_GRACE).await;
            }
        };
        tokio::select! {
            biased;
            done = step => done,
            () = out_of_patience => Err(Stopping.into()),
        }
    }
}

fn open_trackers(config: &Config, store: &Store) -> HashMap<String, Box<dyn Tracker>> {
    config.orgs.iter().map(|org| (org.name.clone(), tracker::open(org, store))).collect()
}
