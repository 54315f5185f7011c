//! Starting a keeper and waiting for it, both for a child with a folder and for a helper.

#![expect(clippy::disallowed_methods, reason = "it starts a keeper")]

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use tokio::process::Command;
use tokio::time::sleep;

use super::environment::Environment;
use super::own_path;
use super::parent::WaitContext;
use super::tree::{self, ProcessMarker};

/// The hidden commands that make this program a keeper.
pub const FOLDER_VERB: &str = "__keeper";
pub const HELPER_VERB: &str = "__helper-keeper";

/// How long a keeper may take to end its child, before it counts as stuck.
const KEEPER_STOP_TIMEOUT: Duration = Duration::from_secs(60);
/// How often the worker checks whether a keeper has been stopped by a signal.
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
    /// The time limit of the keeper's child.
    pub time_limit: Duration,
    pub ask_to_stop: &'a dyn Fn(),
}

impl LiveKeeper<'_> {
    /// Awaits `ended`, which completes when the keeper is done, and forwards any cancellation meanwhile. `None` if the
    /// keeper was stuck, and had to be killed with all its descendants.
    pub async fn wait<T>(
        &self,
        ended: impl Future<Output = T>,
        parent: &WaitContext,
    ) -> Result<Option<T>> {
        let patience = self.time_limit + KEEPER_STOP_TIMEOUT;
        parent.expect(patience);
        let ignored_a_cancellation = async {
            parent.cancelled().await;
            (self.ask_to_stop)();
            sleep(KEEPER_STOP_TIMEOUT).await;
        };
        let answer = tokio::select! {
            biased;
            answer = ended => Some(answer),
            () = ignored_a_cancellation => None,
            () = sleep(patience) => None,
            never = self.resume_stopped_keepers() => match never {},
        };
        if answer.is_none() {
            tree::end_marked(self.mark).await?;
        }
        parent.expect(Duration::ZERO);
        Ok(answer)
    }

    /// Sends SIGCONT to a stopped keeper, which enforces no limit and saves no output while its child runs on. Killing
    /// it as stuck would lose any result that waits in its pipe.
    async fn resume_stopped_keepers(&self) -> Infallible {
        // Wait first: most children end before this scan of all processes is needed.
        sleep(STOP_CHECK_INTERVAL).await;
        let keepers = tree::find(self.mark, &[FOLDER_VERB, HELPER_VERB]);
        loop {
            keepers.iter().for_each(tree::continue_if_stopped);
            sleep(STOP_CHECK_INTERVAL).await;
        }
    }
}
