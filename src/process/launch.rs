//! Starting a keeper, and waiting for it. Both kinds of child come through here.

#![expect(clippy::disallowed_methods, reason = "it starts a keeper")]

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use tokio::process::Command;
use tokio::time::sleep;

use super::environment::Environment;
use super::own_path;
use super::parent::Parent;
use super::tree::{self, ProcessMarker};

/// The hidden commands that make this program a keeper.
pub const FOLDER_VERB: &str = "__keeper";
pub const HELPER_VERB: &str = "__helper-keeper";

/// How long a keeper may take to end its child, before it counts as stuck.
const WIND_UP: Duration = Duration::from_secs(60);
/// How often the worker looks whether a keeper has been stopped by a signal.
const STOP_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// A child with a folder inherits the keeper's environment, so that no secret is written anywhere.
pub fn keeper_command(
    verb: &str,
    environment: &Environment,
    mark: &ProcessMarker,
) -> Result<Command> {
    let mut command = Command::new(own_path()?);
    command.arg(verb).current_dir("/");
    command.env_clear().envs(environment.variables());
    command.env(mark.variable, &mark.value);
    Ok(command)
}

pub struct LiveKeeper<'a> {
    pub mark: &'a ProcessMarker,
    /// Its child's.
    pub time_limit: Duration,
    pub ask_to_stop: &'a dyn Fn(),
}

impl LiveKeeper<'_> {
    /// Awaits `ended`, which comes with the keeper's end, and passes a cancellation on meanwhile.
    /// `None` if the keeper was stuck, and had to be killed with all that it had started.
    pub async fn wait<T>(
        &self,
        ended: impl Future<Output = T>,
        parent: &Parent,
    ) -> Result<Option<T>> {
        let patience = self.time_limit + WIND_UP;
        parent.expect(patience);
        let ignored_a_cancellation = async {
            parent.cancelled().await;
            (self.ask_to_stop)();
            sleep(WIND_UP).await;
        };
        let answer = tokio::select! {
            biased;
            answer = ended => Some(answer),
            () = ignored_a_cancellation => None,
            () = sleep(patience) => None,
            never = self.keep_awake() => match never {},
        };
        if answer.is_none() {
            tree::end_marked(self.mark).await?;
        }
        parent.expect(Duration::ZERO);
        Ok(answer)
    }

    /// A stopped keeper enforces no limit and saves no output, while its child goes on. If it were
    /// killed as stuck, a result that waits in its pipe would be lost.
    async fn keep_awake(&self) -> Infallible {
        // Most children end before the one search of all processes.
        sleep(STOP_CHECK_INTERVAL).await;
        let keepers = tree::find(self.mark, &[FOLDER_VERB, HELPER_VERB]);
        loop {
            keepers.iter().for_each(tree::continue_if_stopped);
            sleep(STOP_CHECK_INTERVAL).await;
        }
    }
}
