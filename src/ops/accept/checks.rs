//! The workplace's `setup` and checks, on a merged tree in a scratch worktree.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use crate::checkout::Repository;
use crate::checkout::sandbox::Room;
use crate::checkout::scratch::Scratch;
use crate::model::change::{Change, Part};
use crate::model::terms::{SETUP_LIMIT, Terms};
use crate::ops::Tell;
use crate::ops::ticket::Ticket;
use crate::process::child::{ExitStatus, Spec};
use crate::process::environment::{Environment, SESSION_VAR};
use crate::process::helper::Helper;
use crate::process::lines::ending;
use crate::process::parent::Parent;
use crate::process::redact::Redactor;
use crate::process::sandbox::Confinement;

const MAX_OUTPUT_BYTES: u64 = 256 << 20;
/// Of a failure's output, this much of the end is shown.
const SHOWN_BYTES: u64 = 4 << 10;

pub struct Runner<'a> {
    terms: &'a Terms,
    ticket: &'a Ticket<'a>,
    /// The workplace, within the scratch worktree.
    folder: PathBuf,
    confinement: Confinement,
    /// The command that has a session go on from the merged tree.
    rework: String,
    tell: Tell<'a>,
}

impl<'a> Runner<'a> {
    pub async fn new(
        ticket: &'a Ticket<'a>,
        change: &Change,
        part: &Part,
        checkout: &Repository,
        scratch: &Scratch,
        tell: Tell<'a>,
    ) -> Result<Self> {
        let workplace = ticket.changes.folder_of(part)?;
        let folder = scratch.path().join(workplace.strip_prefix(checkout.top())?);

        // They run code that a session wrote, so they get no more than a session would.
        let mut environment = Environment::for_org(ticket.changes.config, ticket.org);
        environment.set(SESSION_VAR, "accept");
        for (key, url) in checkout.git().push_barriers().await? {
            environment.add_git_config(&key, &url);
        }
        let terms = ticket.changes.terms_of(part);
        let folder: PathBuf = folder.components().collect();
        let room = Room {
            config: ticket.changes.config,
            org: ticket.org,
            sandbox: &terms.sandbox,
            folder: &folder,
            given: Vec::new(),
            allow_git: &[],
        };
        let confinement = room.confine(&environment, &Parent::default()).await?;
        Ok(Self {
            terms,
            ticket,
            folder,
            confinement,
            rework: ticket.rebase_command(change),
            tell,
        })
    }

    pub async fn run_setup(&self) -> Result<()> {
        let Some(argv) = &self.terms.setup else {
            return Ok(());
        };
        let ran = self.run("`setup`", argv, SETUP_LIMIT).await;
        ran.map_err(|error| anyhow!("{error:#}\nMend that, and accept it again."))
    }

    pub async fn run_checks(&self) -> Result<()> {
        for check in &self.terms.checks {
            let name = format!("the check `{}`", check.name);
            if let Err(error) = self.run(&name, &check.argv, check.timeout).await {
                bail!(
                    "{error:#}\n`{}` has a session mend that, \
                     and --no-checks lands it as it is.",
                    self.rework
                );
            }
        }
        Ok(())
    }

    async fn run(&self, name: &str, argv: &[String], time_limit: Duration) -> Result<()> {
        (self.tell)(&format!("Running {name} for task {}.", self.ticket.task.id));
        let helper = Helper {
            spec: self
                .confinement
                .around(Spec::new(argv.to_vec(), &self.folder, time_limit)),
            environment: &self.confinement.environment,
            input: &[],
            merges_streams: true,
            kept_output_bytes: MAX_OUTPUT_BYTES,
        };
        let mut output = tempfile::NamedTempFile::new()?;
        let answer = helper.run(&Parent::default(), &mut output).await;
        let answer = answer.with_context(|| format!("{name} did not run to its end"))?;
        if answer.status != ExitStatus::Code(0) {
            let redactor = Redactor::of(&self.confinement.environment);
            let said = redactor.text(&ending(output.path(), SHOWN_BYTES));
            let refusals = answer.traffic.refusals_as_an_aside();
            let text = format!(
                "on the merged tree, {name} {}{refusals}:\n{said}",
                answer.status
            );
            bail!(text.trim_end().to_owned());
        }
        Ok(())
    }
}
