//! The worker log: one line per event, on stderr and in a file per day.

use std::fmt;
use std::io::{self, Write};
use std::sync::Mutex;

use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_appender::rolling::{RollingFileAppender, Rotation};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::config::state::StateDir;
use crate::model::text::printable;
use crate::run::COST_LOG;

const KEPT_DAYS: usize = 14;

struct Log {
    file: Option<Mutex<RollingFileAppender>>,
    cost_on_stdout: bool,
    to_journal: bool,
}

/// Sets up logging. A log file that cannot be written never stops a run.
pub fn start(state: &StateDir, cost_on_stdout: bool) {
    let file = std::fs::create_dir_all(state.logs())
        .map_err(anyhow::Error::from)
        .and_then(|()| {
            let builder = RollingFileAppender::builder()
                .rotation(Rotation::DAILY)
                .max_log_files(KEPT_DAYS);
            Ok(builder
                .filename_prefix("worker")
                .filename_suffix("log")
                .build(state.logs())?)
        });
    let (file, trouble) = match file {
        Ok(file) => (Some(Mutex::new(file)), None),
        Err(error) => (None, Some(error)),
    };
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Log {
        file,
        cost_on_stdout,
        to_journal: stderr_is_journal(),
    }))
    .ok();
    if let Some(error) = trouble {
        tracing::warn!("cannot keep a log in {}: {error}", state.logs().display());
    }
}

/// `JOURNAL_STREAM` being set is not enough, since a terminal started by systemd inherits it.
fn stderr_is_journal() -> bool {
    let stream =
        nix::sys::stat::fstat(io::stderr()).map(|stat| format!("{}:{}", stat.st_dev, stat.st_ino));
    stream.is_ok_and(|stream| std::env::var("JOURNAL_STREAM") == Ok(stream))
}

impl<S: Subscriber> Layer<S> for Log {
    fn enabled(&self, metadata: &tracing::Metadata<'_>, _: Context<'_, S>) -> bool {
        // Libraries may log requests, and with them secrets.
        metadata.target() == COST_LOG || metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut message = String::new();
        event.record(&mut |_: &Field, value: &dyn fmt::Debug| message += &format!("{value:?}"));
        let line = printable(&message).replace('\n', "\\n") + "\n";
        let (level, is_cost) = (
            *event.metadata().level(),
            event.metadata().target() == COST_LOG,
        );

        if let Some(Ok(mut file)) = self.file.as_ref().map(Mutex::lock) {
            let stamp = if is_cost {
                String::new()
            } else {
                format!("{:.3} {level:5} ", jiff::Timestamp::now())
            };
            file.write_all((stamp + &line).as_bytes()).ok();
        }
        let label = match (level, self.to_journal) {
            (Level::ERROR, true) => "<3>",
            (Level::WARN, true) => "<4>",
            (Level::ERROR, false) => "error: ",
            (Level::WARN, false) => "warning: ",
            _ => "",
        };
        let shown = format!("{label}{line}");
        let stream: &mut dyn Write = if is_cost && self.cost_on_stdout {
            &mut io::stdout()
        } else {
            &mut io::stderr()
        };
        stream.write_all(shown.as_bytes()).ok();
    }
}
