//! `guard`

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::output::{self, Format, OrgChoice, say};
use super::{Conclusion, Globals};
use crate::claude::hooks;
use crate::git::snapshot::Snapshot;
use crate::git::{Git, Repository};
use crate::guard::{Compliance, GuardPolicy, Ruling};
use crate::model::error::BadInput;
use crate::model::record::Tally;
use crate::process::environment::Environment;
use crate::process::parent::WaitContext;
use crate::store::Access;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Judge a sample command or edit; exit 1 if it would be refused
    Test(Sample),
    /// Count each rule's verdicts
    Report {
        /// Over this many of the newest runs
        #[arg(long, value_name = "N", default_value_t = 1000)]
        limit: u32,
        #[command(flatten)]
        org: OrgChoice,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(clap::Args)]
pub struct Sample {
    /// A line of shell
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    command: Option<String>,
    /// A file to be written
    #[arg(long, value_name = "PATH")]
    file: Option<PathBuf>,
    /// What it is to hold
    #[arg(
        long,
        value_name = "TEXT",
        requires = "file",
        allow_hyphen_values = true
    )]
    content: Option<String>,
    /// A command that counts as having succeeded earlier
    #[arg(long, value_name = "COMMAND")]
    after: Vec<String>,
    /// The checkout [default: the current folder]
    #[arg(long, value_name = "REPO")]
    workplace: Option<String>,
    #[command(flatten)]
    org: OrgChoice,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Counted {
    org: String,
    rule: String,
    #[serde(flatten)]
    tally: Tally,
}

pub async fn run(globals: &Globals, command: Command) -> Result<Conclusion> {
    match command {
        Command::Test(sample) => test(globals, sample).await,
        Command::Report { limit, org, format } => report(globals, limit, &org, &format)
            .await
            .map(|()| Conclusion::Fine),
    }
}

async fn test(globals: &Globals, sample: Sample) -> Result<Conclusion> {
    let config = globals.config()?;
    let org = config.org(sample.org.name())?;
    let folder = match &sample.workplace {
        Some(name) => config.workplace(org, name).map_err(BadInput)?,
        None => std::env::current_dir()?,
    };
    let call = hooks::sample_call(
        &folder,
        sample.command.as_deref(),
        sample.file.as_deref(),
        &sample.content.unwrap_or_default(),
    )?;
    let rules = config.rules(org, &folder);
    let mut policy = GuardPolicy::new(
        &config,
        &rules.terms.guard,
        &folder,
        &folder,
        &rules.task.add_dirs,
    );
    if let Some(top) = config
        .repository_of(&folder)
        .filter(|_| sample.command.is_some())
    {
        config.state.create()?;
        let git = Git::new(&top, &Environment::new(&config), &WaitContext::default());
        let checkout = Repository::open(git, &config.state).await?;
        let now = Snapshot::take(&checkout, None).await?;
        policy
            .others_work
            .push(checkout.others_work(&now, &now.tree).await?);
    }
    let rulings = policy.judge(&call, || sample.after.clone()).await;
    let is_refused = rulings.iter().any(Ruling::blocks);
    if sample.format.json {
        output::json(&json!({ "allowed": !is_refused, "rulings": rulings }))?;
    } else {
        say(if is_refused { "Refused." } else { "Allowed." })?;
        let notable = rulings
            .iter()
            .filter(|ruling| ruling.verdict != Compliance::Upheld);
        notable
            .into_iter()
            .try_for_each(|ruling| say(format!("  {} {}", ruling.verdict, ruling.worded())))?;
    }
    Ok(if is_refused {
        Conclusion::Failed
    } else {
        Conclusion::Fine
    })
}

async fn report(globals: &Globals, limit: u32, choice: &OrgChoice, format: &Format) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let mut counted = Vec::new();
    for org in resources.config.orgs(choice.name())? {
        let mut sums: BTreeMap<String, Tally> = org
            .all_rules()
            .flat_map(|rules| &rules.terms.guard.rules)
            .map(|rule| (rule.name.clone(), Tally::default()))
            .collect();
        for (rule, tally) in resources
            .store
            .recent_runs(Some(&org.name), limit)
            .await?
            .into_iter()
            .flat_map(|run| run.record.guard)
        {
            let sum = sums.entry(rule).or_default();
            (sum.upheld, sum.broken) = (sum.upheld + tally.upheld, sum.broken + tally.broken);
            (sum.warned, sum.unjudged) = (sum.warned + tally.warned, sum.unjudged + tally.unjudged);
        }
        counted.extend(sums.into_iter().map(|(rule, tally)| Counted {
            org: org.name.clone(),
            rule,
            tally,
        }));
    }
    if format.json {
        return output::json(&counted);
    }
    let rows = counted.into_iter().map(|Counted { org, rule, tally }| {
        let [upheld, broken, warned, unjudged] =
            [tally.upheld, tally.broken, tally.warned, tally.unjudged]
                .map(|count| count.to_string());
        [org, rule, upheld, broken, warned, unjudged]
    });
    output::table(
        ["ORG", "RULE", "UPHELD", "BROKEN", "WARNED", "UNJUDGED"],
        rows,
        "No verdicts yet.",
    )
}
