//! Filing the tasks that a session has proposed, each once.

use anyhow::Result;

use super::context::RunContext;
use super::hand_back::scrubber;
use crate::model::error::bad_input;
use crate::model::extras::{Extras, Planning};
use crate::model::ids::TaskId;
use crate::model::journal::token;
use crate::model::run::{Kind, Run};
use crate::model::task::{Links, NewTask, PROPOSAL_CREDIT, Proposal, Stage, proposing_run};
use crate::queue::plan::Planned;
use crate::tracker::add_proposal;

/// Files the proposal at `index`, unless the tracker has it.
pub async fn file(context: &RunContext<'_>, run: &Run, index: usize) -> Result<TaskId> {
    if let Some(id) = find(context, run, index).await? {
        return Ok(id);
    }
    let tracker = context.tracker()?;
    let task = new_task(context, run, index).await?;
    let id = add_proposal(task, async |task| tracker.add(task).await).await?;
    note_filed(context, run, id).await
}

/// The open task that stands for the proposal at `index`, if there is one. A nightly job tends to propose the same thing
/// each night, so its title is enough. A step must be this run's own.
pub async fn find(context: &RunContext<'_>, run: &Run, index: usize) -> Result<Option<TaskId>> {
    let tracker = context.tracker()?;
    let title = scrubber(context, run)
        .await?
        .clean(&proposal(context, index)?.title);
    for task in tracker.tasks_titled(&title).await? {
        let is_it = match task.status {
            Stage::Done => false,
            _ if !run.plan.is_planning => true,
            _ => proposing_run(&tracker.text(&task.id).await?).as_ref() == Some(&run.id),
        };
        if is_it {
            return note_filed(context, run, task.id).await.map(Some);
        }
    }
    Ok(None)
}

/// A step gets the settings of its plan.
async fn note_filed(context: &RunContext<'_>, run: &Run, id: TaskId) -> Result<TaskId> {
    if run.plan.is_planning {
        let extras = Extras {
            settings: context.store().task_settings(&run.claim_key).await?,
            attachments: Vec::new(),
            planning: Some(Planning::StepOf(run.task())),
        };
        let claim_key = context.tracker()?.claim_key(&id);
        context
            .store()
            .keep_extras(&run.org, &id, &claim_key, &extras)
            .await?;
    }
    Ok(id)
}

fn proposal(context: &RunContext<'_>, index: usize) -> Result<Proposal> {
    let proposal = context.folder.proposals().into_iter().nth(index);
    proposal.ok_or_else(|| bad_input!("it is gone from the run's folder"))
}

async fn new_task(context: &RunContext<'_>, run: &Run, index: usize) -> Result<NewTask> {
    let proposal = proposal(context, index)?;
    let workplace = context
        .config()
        .workplace_name(context.org()?, &run.workplace);
    let credit = format!(
        "{PROPOSAL_CREDIT}{} {}, in {}",
        run.kind,
        run.subject,
        token(&run.id)
    );
    let scrubber = scrubber(context, run).await?;
    Ok(NewTask {
        title: scrubber.clean(&proposal.title),
        body: format!("{}\n\n{credit}", scrubber.clean(proposal.body.trim())),
        workplace: workplace.unwrap_or_default(),
        beside: (run.kind == Kind::Task).then(|| run.task()),
        is_proposal: true,
        links: links(context, run, index, &proposal).await?,
        ..NewTask::default()
    })
}

/// A step builds on the one before it, unless it names another. The first follows what its plan does.
async fn links(
    context: &RunContext<'_>,
    run: &Run,
    index: usize,
    proposal: &Proposal,
) -> Result<Links> {
    let number = proposal.on.or(run.plan.is_planning.then_some(index));
    let earlier = run.record.proposals.iter().take(index);
    let lower = (1..).zip(earlier).find(|(own, _)| Some(*own) == number);
    if lower.is_some() || !run.plan.is_planning {
        return Ok(Links {
            after: Vec::new(),
            on: lower.and_then(|(_, lower)| lower.id.clone()),
        });
    }
    // The steps of an earlier run that still stand have been released.
    let (changes, id) = (context.changes()?, run.task());
    let mut kept = Planned::read(&changes, &id).await?.steps().await?;
    kept.retain(|step| run.record.filed_proposals().all(|own| *own != step.id));
    Ok(Links {
        after: run.plan.after.clone(),
        on: kept.pop().map(|step| step.id).or(run.plan.on.clone()),
    })
}
