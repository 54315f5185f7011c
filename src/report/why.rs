//! Explains why a task or job ran, has not run, or will not. It uses the preview, so it cannot
//! disagree with the scheduler.

use anyhow::Result;
use serde::Serialize;

use super::preview::{Action, Coverage, Intent, preview};
use super::situation::Situation;
use crate::config::job::Job;
use crate::config::{Config, Org};
use crate::jobs::timetable::Fate;
use crate::limits::admission;
use crate::model::pull_request::PullRequest;
use crate::model::run::{Kind, Phase, Run};
use crate::model::task::{Stage, Task};
use crate::model::text::shell_word;
use crate::store::notices::NoticeKind;

#[derive(Serialize)]
pub struct Explanation {
    pub kind: Kind,
    pub subject: String,
    pub lines: Vec<String>,
    pub last_run: Option<Run>,
}

pub async fn of_task(situation: &Situation<'_>, org: &Org, task: &Task) -> Result<Explanation> {
    let last_run = situation.store().newest_run(&org.name, &task.id).await?;
    let mut lines = vec![format!(
        "Task {} of {}, \"{}\", is {}.",
        task.id,
        org.name,
        task.title,
        task.status.worded()
    )];
    lines.extend(prospect(situation, org, task).await?);
    let closed = last_run.as_ref().filter(|run| run.phase == Phase::Closed);
    lines.extend(closed.map(|run| ran(situation.config(), run)));
    Ok(Explanation {
        kind: Kind::Task,
        subject: task.id.to_string(),
        lines,
        last_run,
    })
}

/// The first line says what happens to the task next. Any further lines say what may prevent that.
pub async fn prospect(situation: &Situation<'_>, org: &Org, task: &Task) -> Result<Vec<String>> {
    let last_run = situation.store().newest_run(&org.name, &task.id).await?;
    if let Some(run) = last_run.filter(|run| run.phase != Phase::Closed) {
        return open_run(situation, &run).await;
    }
    let id = shell_word(&task.id);
    let claim_key = situation.resources.tracker(org).claim_key(&task.id);
    let change = situation
        .store()
        .change(&claim_key)
        .await?
        .unwrap_or_default();
    if task.status == Stage::Review && change.is_proposed() {
        let worded = |pull: &PullRequest| {
            let line = format!(
                "It waits for the merge of {} ({}).",
                pull.name(),
                pull.summary()
            );
            [line]
                .into_iter()
                .chain(
                    pull.needs_a_person
                        .iter()
                        .map(|reason| format!("It needs a person: {reason}.")),
                )
                .collect::<Vec<_>>()
        };
        return Ok(change.pull_requests().iter().flat_map(worded).collect());
    }
    let line = match task.status {
        Stage::Ready => {
            let coverage = Coverage::Tasks(org);
            let intents = preview(situation.resources, coverage).await?.intents;
            let own = intents.iter().find(|intent| intent.subject == *task.id);
            return Ok(outlook(situation, own));
        }
        Stage::Unreleased => {
            format!("It will not run until a person releases it: `agent-worker task release {id}`.")
        }
        Stage::InProgress => format!(
            "No run is on it, and only a Ready task is claimed: `agent-worker task release {id}`."
        ),
        Stage::Review => format!(
            "It waits for a person: `agent-worker task accept {id}`, `task reject {id}`, or `task release {id} --comment TEXT`."
        ),
        Stage::Done => "It will not run unless it is released again.".to_owned(),
    };
    Ok(vec![line])
}

pub async fn of_job(situation: &Situation<'_>, job: &Job) -> Result<Explanation> {
    let resources = situation.resources;
    let last = situation.timetable.last(job, &resources.store).await?;
    let mut lines = vec![format!(
        "Job {} is scheduled {}, in {}.",
        job.name,
        job.when,
        job.path.display()
    )];
    match &last {
        None => lines.push("It has never run.".to_owned()),
        Some(last) => {
            let at = resources.config.local_time(last.at);
            match &last.fate {
                Fate::Ran(run) if run.phase != Phase::Closed => {
                    lines.extend(open_run(situation, run).await?)
                }
                Fate::Ran(run) => lines.push(ran(&resources.config, run)),
                Fate::Missed => lines.push(format!(
                    "Its slot of {at} expired before a worker could start it."
                )),
                Fate::Skipped(reason) => {
                    lines.push(format!("At {at} its slot was skipped because {reason}."))
                }
                Fate::Attempted => {
                    lines.push(format!("jobs.json says that it was last tried at {at}."))
                }
            }
        }
    }
    if let Some(task) = resources.store.last_filed(&job.org, &job.name).await? {
        lines.push(format!("The last task that it filed is {task}."));
    }
    let intents = preview(resources, Coverage::Jobs).await?.intents;
    lines.extend(outlook(
        situation,
        intents
            .iter()
            .find(|intent| intent.subject == job.name && intent.action != Action::Settle),
    ));
    Ok(Explanation {
        kind: Kind::Job,
        subject: job.name.clone(),
        lines,
        last_run: last.and_then(|last| last.run().cloned()),
    })
}

fn ran(config: &Config, run: &Run) -> String {
    format!(
        "Run {} began at {}, and ended as {}.",
        run.short_id(),
        config.local_time(run.started_at),
        run.explained()
    )
}

fn outlook(situation: &Situation<'_>, intent: Option<&Intent>) -> Vec<String> {
    let line = intent.map_or_else(
        || "The tracker does not list it as Ready yet.".to_owned(),
        |Intent { action, detail, .. }| match action {
            Action::Claim | Action::Run | Action::Settle => {
                format!("The next pass starts it: {detail}.")
            }
            Action::Wait => format!("It waits because {detail}."),
            Action::Skip => format!("It is skipped because {detail}."),
        },
    );
    [line].into_iter().chain(no_worker(situation)).collect()
}

fn no_worker(situation: &Situation<'_>) -> Option<String> {
    (situation.worker.is_none() && situation.live_others().next().is_none())
        .then(|| "No worker is running; `agent-worker once` or `run` starts one.".to_owned())
}

async fn open_run(situation: &Situation<'_>, run: &Run) -> Result<Vec<String>> {
    let (config, name) = (situation.config(), format!("Run {}", run.short_id()));
    if !situation.store().is_to_settle(run) {
        let silence = situation
            .silence(run)
            .map(|item| format!("Its {}: `{}`.", item.detail, item.next));
        let worker = run.worker.as_deref().unwrap_or_default();
        return Ok(vec![silence.unwrap_or_else(|| {
            format!("{name} is {} at the worker {worker}.", run.phase)
        })]);
    } else if situation.is_live(run) {
        return Ok(vec![format!(
            "{name} is at work on it, since {}.",
            config.local_time(run.started_at)
        )]);
    }
    let mut lines = vec![format!(
        "{name} is {}{}.",
        run.phase,
        run.attempts
            .interruption
            .as_ref()
            .map(|why| format!(": {why}"))
            .unwrap_or_default()
    )];
    let stuck = situation
        .store()
        .notices_of(NoticeKind::OwedWrite, &run.org)
        .await?
        .remove(&run.id);
    lines.extend(stuck.map(|error| format!("Its last step failed, and is tried again: {error}.")));
    let refusal = situation
        .admission
        .refusal(run.want())
        .filter(|_| run.phase < Phase::Exited);
    lines.extend(refusal.map(|refusal| {
        format!(
            "It goes on once this ends: {}.",
            admission::explain(config, &refusal)
        )
    }));
    lines.extend(
        run.attempts
            .resume_at
            .iter()
            .map(|time| format!("It is resumed from {} on.", config.local_time(*time))),
    );
    Ok(lines.into_iter().chain(no_worker(situation)).collect())
}
