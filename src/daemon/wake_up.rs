//! The daemon's sleep, and what may cut it short.

use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use nix::sys::time::TimeSpec;
use nix::sys::timerfd::{ClockId, Expiration, TimerFd, TimerFlags, TimerSetTimeFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::config::Config;
use crate::config::job::is_job_file;
use crate::config::state::StateDir;

/// An arbitrary time in the far future.
const YEAR_2200: Duration = Duration::from_secs(7_258_118_400);

#[derive(Clone, Copy, PartialEq)]
pub enum WakeReason {
    Timer,
    /// The clock was set, a job file or the config changed, or a command woke the daemon.
    Change,
}

pub struct WakeUp {
    /// A timerfd, because epoll's own timeout may be late by a thousandth of its length, and does not
    /// advance during a suspend.
    timer: WakeSource<TimerFd>,
    /// Never expires. The kernel cancels it when the clock is set, and that wakes us.
    clock: WakeSource<TimerFd>,
    /// `None` if the user has no inotify instances left. Changes then wait for the next poll.
    files: Option<WakeSource<Inotify>>,
}

struct WakeSource<T> {
    inner: T,
    readiness: AsyncFd<OwnedFd>,
}

impl<T: AsFd> WakeSource<T> {
    fn new(inner: T) -> Result<Self> {
        let copy = inner.as_fd().try_clone_to_owned()?;
        #[expect(
            unsafe_code,
            reason = "tokio has no safe way to wait on a timerfd or on inotify"
        )]
        // SAFETY: an `OwnedFd` keeps one descriptor open for as long as it lives.
        let readiness = unsafe { AsyncFd::register_with_interest(copy, Interest::READABLE) };
        Ok(Self {
            readiness: readiness.map_err(std::io::Error::from)?,
            inner,
        })
    }

    async fn read<R>(&self, read: impl Fn(&T) -> nix::Result<R>) -> std::io::Result<R> {
        self.readiness
            .async_io(Interest::READABLE, |_| Ok(read(&self.inner)?))
            .await
    }
}

impl WakeUp {
    pub fn new() -> Result<Self> {
        let timer = |clock| {
            WakeSource::new(TimerFd::new(
                clock,
                TimerFlags::TFD_NONBLOCK | TimerFlags::TFD_CLOEXEC,
            )?)
        };
        let files = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)
            .map_err(Into::into)
            .and_then(WakeSource::new);
        let wake_up = Self {
            timer: timer(ClockId::CLOCK_BOOTTIME).context("cannot create a timer")?,
            clock: timer(ClockId::CLOCK_REALTIME).context("cannot create a timer")?,
            files: files
                .inspect_err(|error| {
                    tracing::warn!("cannot watch files, so changes wait for a poll: {error}")
                })
                .ok(),
        };
        let flags =
            TimerSetTimeFlags::TFD_TIMER_ABSTIME | TimerSetTimeFlags::TFD_TIMER_CANCEL_ON_SET;
        wake_up.clock.inner.set(
            Expiration::OneShot(TimeSpec::from_duration(YEAR_2200)),
            flags,
        )?;
        Ok(wake_up)
    }

    /// Called before each pass, so that a newly created folder is watched, and no change is missed
    /// between the pass and the sleep.
    pub fn watch(&self, config: &Config) {
        let changes =
            AddWatchFlags::IN_CLOSE_WRITE | AddWatchFlags::IN_MOVE | AddWatchFlags::IN_DELETE;
        // An editor replaces the file, so its folder is watched. Like a job's, its name ends with `.yaml`.
        let file = config.path.canonicalize().unwrap_or_default();
        let folders = [
            config.jobs_dir.as_deref(),
            file.parent(),
            Some(config.state.path()),
        ];
        for folder in folders.into_iter().flatten() {
            if let Some(files) = &self.files {
                // A folder that does not exist yet is tried again next time.
                files.inner.add_watch(folder, changes).ok();
            }
        }
    }

    /// Sets the timer, replacing its previous setting.
    pub fn set_timer(&self, time: Duration) -> Result<()> {
        // A time of zero would switch the timer off.
        let time = TimeSpec::from_duration(time.max(Duration::from_micros(1)));
        let set = self
            .timer
            .inner
            .set(Expiration::OneShot(time), TimerSetTimeFlags::empty());
        set.context("cannot set a timer")
    }

    pub async fn wait(&self) -> WakeReason {
        let expired = |timer: &TimerFd| nix::unistd::read(timer, &mut [0; 8]);
        tokio::select! {
            _ = self.timer.read(expired) => WakeReason::Timer,
            _ = self.clock.read(expired) => WakeReason::Change,
            () = self.file_changed() => WakeReason::Change,
        }
    }

    async fn file_changed(&self) {
        while let Some(files) = &self.files
            && let Ok(events) = files.read(Inotify::read_events).await
        {
            let matters = |name: &Path| is_job_file(name) || StateDir::is_wake_up(name);
            if events.iter().any(|event| {
                event
                    .name
                    .as_ref()
                    .is_none_or(|name| matters(Path::new(name)))
            }) {
                return;
            }
        }
        std::future::pending().await
    }
}
