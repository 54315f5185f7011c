//! Getting a run's process ready: its environment and, for a session, its memory and prompt.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::context::RunContext;
use super::describe::{self, SessionStart};
use super::plan;
use super::rework;
use super::{Stopping, cost, opinion, others, planning, snapshots, workplace};
use crate::claude::feedback;
use crate::claude::install::find_claude;
use crate::claude::invocation::{Role, switches};
use crate::claude::outer_instructions;
use crate::claude::prompt;
use crate::claude::prompt::{Recalled, TaskRequest};
use crate::config::Config;
use crate::files::{create_folder, write_json, write_plain};
use crate::follow::Follower;
use crate::forge::JobLog;
use crate::git::commit::CommitStyle;
use crate::guard::log::write_guard_policy;
use crate::memory::health;
use crate::memory::recall::Question;
use crate::model::change::Change;
use crate::model::external_failure::ExternalFailure;
use crate::model::extras::Planning;
use crate::model::ids::ClaimKey;
use crate::model::plan::Work;
use crate::model::pull_request::PullRequest;
use crate::model::run::{AttemptResult, Kind, Run};
use crate::model::task::Comment;
use crate::process::child::Spec;
use crate::process::environment::Environment;
use crate::process::sandbox::written::Written;
use crate::process::{OWN_NAME, own_path};
use crate::queue::ready::skip_reason;
use crate::store;

/// The environment to launch a prepared attempt in, or the result of a run that cannot start.
pub type Prepared = Result<Environment, AttemptResult>;

/// What a session is asked to do.
struct Brief {
    /// The query for the memory search.
    query: String,
    body: String,
    /// Whether the session is reminded, once, if it is about to stop without a journal entry.
    remind: bool,
}

fn failure(reason: String) -> AttemptResult {
    AttemptResult::failed(reason, Timestamp::now())
}

/// Prepares the run's next attempt. `task_text` is the text as it was read for the claim.
pub async fn attempt(
    context: &RunContext<'_>,
    run: &Run,
    task_text: Option<String>,
) -> Result<Prepared> {
    let prepared = write_inputs(context, run, task_text).await?;
    // A cancellation overrides any result of the preparation, whose children it may have stopped.
    if context.is_cancelled() {
        return Ok(Err(AttemptResult::cancelled(Timestamp::now())));
    }
    Ok(prepared)
}

async fn write_inputs(
    context: &RunContext<'_>,
    run: &Run,
    task_text: Option<String>,
) -> Result<Prepared> {
    if !run.workplace.is_dir() {
        return Ok(Err(failure(format!(
            "the folder {} does not exist",
            run.workplace.display()
        ))));
    }
    let variables = match plan::variables(context.config(), run) {
        Ok(variables) => variables,
        Err(error) => return Ok(Err(failure(format!("{error:#}")))),
    };
    if run.attempts.consultation.is_some() {
        return reader(context, run).await;
    }
    let brief = match &run.plan.work {
        Work::Command { argv } => {
            let (spec, environment) = command(
                context.config(),
                argv,
                run,
                &variables,
                run.plan.settings.timeout,
            )?;
            context
                .folder
                .attempt(run.attempts.count + 1)
                .prepare(&spec)?;
            return Ok(Ok(environment));
        }
        Work::Filing(_) => {
            return Ok(Err(failure(
                "a job that files a task has no process".to_owned(),
            )));
        }
        Work::Claude { prompt } => Brief {
            query: format!("{}\n\n{prompt}\n", run.subject),
            body: prompt.clone(),
            remind: false,
        },
        Work::Task => match context
            .interruptible(task_brief(context, run, task_text))
            .await
        {
            Ok(brief) => brief,
            Err(error) => return Ok(Err(failure(skip_reason(error)?))),
        },
    };
    session(context, run, &variables, brief).await
}

/// Builds the spec and the environment for a job's command or precheck.
pub fn command(
    config: &Config,
    argv: &[String],
    run: &Run,
    variables: &BTreeMap<String, String>,
    time_limit: Duration,
) -> Result<(Spec, Environment)> {
    let mut argv = argv.to_vec();
    let mut environment = Environment::new(config);
    environment.extend(variables);
    if let Some(program) = argv.first_mut().filter(|program| *program == OWN_NAME) {
        *program = own_path()?.to_string_lossy().into_owned();
        for name in config.secret_names() {
            environment.grant(name, name);
        }
    }
    Ok((Spec::new(argv, &run.workplace, time_limit), environment))
}

async fn task_brief(
    context: &RunContext<'_>,
    run: &Run,
    task_text: Option<String>,
) -> Result<Brief> {
    let has_skill = prompt::has_skill(&run.workplace);
    // A skill may journal in its own way, which a hook cannot see.
    let remind = !has_skill;
    if run.attempts.interruption.is_some() {
        // A resumed session already has its task.
        return Ok(Brief {
            query: String::new(),
            body: String::new(),
            remind,
        });
    }
    let text = match task_text {
        Some(text) => text,
        None => context.tracker()?.released_text(&run.task()).await?,
    };
    let (last, comments) = last_run_and_comments(context, run).await?;
    let review = rework::review(last.as_ref(), &comments, context.config());
    if let Some(last) = &last {
        // Store the reviewer's comments. Those written directly on the tracker are seen only here.
        let words = rework::words_since(last, &comments);
        if !words.is_empty() {
            context.store().add_review_comments(last, &words).await?;
        }
    }
    let mut attachments = Vec::new();
    let mut body = prompt::task_body(run, &text, &review, has_skill);
    match context.store().planning_of(&run.claim_key).await? {
        Some(Planning::Plan) => {
            body = prompt::planning_body(
                run,
                &text,
                &review,
                &planning::begin_again(context, run).await?,
            )
        }
        Some(Planning::StepOf(plan)) => {
            body += &prompt::plan_paragraph(&planning::for_a_step(context, run, &plan).await?);
            attachments
                .extend(copy_attachments(context, &context.tracker()?.claim_key(&plan)).await?);
        }
        None => {}
    }
    // A step's own file takes the place of its plan's.
    let own = copy_attachments(context, &run.claim_key).await?;
    attachments.retain(|path| !own.contains(path));
    attachments.extend(own);
    if run.plan.terms.second_opinion.is_some() {
        // Save the request, so that the reader judges the work by what the author was asked, despite later edits.
        let request = TaskRequest {
            text: text.clone(),
            comments: rework::review(None, &comments, context.config()),
            attachments: attachments.clone(),
        };
        context.folder.create()?;
        write_json(&context.folder.request(), &request)?;
    }
    Ok(Brief {
        query: format!("{}\n\n{text}\n", run.title),
        body: body + &prompt::attachments(&attachments),
        remind,
    })
}

/// The session can work without the logs, and Gitea shows them only to a repository's owner.
async fn failed_logs(context: &RunContext<'_>, pull: &PullRequest) -> Result<Vec<JobLog>> {
    let changes = context.changes()?;
    let follower = Follower::new(&changes, context.parent);
    let logs = async {
        Ok(Box::pin(follower.failed_logs(pull))
            .await
            .unwrap_or_default())
    };
    context.interruptible(logs).await
}

/// `None` outside git, and if git fails: the session can work without it.
async fn commit_style(context: &RunContext<'_>, run: &Run, change: &Change) -> Option<CommitStyle> {
    let top = context.config().repository_of(&run.workplace)?;
    let checkout = context.changes().ok()?.open(&top).await.ok()?;
    let base = match change.own_part().and_then(|part| part.base.clone()) {
        Some(base) => base,
        None => checkout.commit("HEAD").await.ok()??,
    };
    checkout.commit_style(&base.id).await.ok()
}

/// Copies the task's attachments from the store, which every worker of a fleet can read. Returns their paths.
async fn copy_attachments(context: &RunContext<'_>, claim_key: &ClaimKey) -> Result<Vec<PathBuf>> {
    let folder = context.folder.attachments();
    let mut paths = Vec::new();
    for name in context.store().attachment_names(claim_key).await? {
        if let Some(content) = context.store().attachment(claim_key, &name).await? {
            create_folder(&folder)?;
            write_plain(&folder.join(&name), content)?;
            paths.push(folder.join(name));
        }
    }
    Ok(paths)
}

async fn last_run_and_comments(
    context: &RunContext<'_>,
    run: &Run,
) -> Result<(Option<Run>, Vec<Comment>)> {
    let last = context
        .store()
        .last_session(&run.task(), &run.claim_key)
        .await?;
    // Most first runs have no comments, so skip the request for them.
    let may_have_comments = last.is_some()
        || context.tracker()?.is_a_thread()
        || context.store().was_commented_on(&run.claim_key).await;
    if !may_have_comments {
        return Ok((last, Vec::new()));
    }
    Ok((last, comments(context, run).await?))
}

/// The task's comments. If the tracker permanently refuses to show them, the task runs without them.
async fn comments(context: &RunContext<'_>, run: &Run) -> Result<Vec<Comment>> {
    match context.tracker()?.all_comments(&run.task()).await {
        Ok(comments) => Ok(comments),
        Err(error) => {
            let reason = skip_reason(error)?;
            tracing::warn!(
                "run {} gets no comments on its task: {reason}",
                run.short_id()
            );
            Ok(Vec::new())
        }
    }
}

async fn session(
    context: &RunContext<'_>,
    run: &Run,
    variables: &BTreeMap<String, String>,
    mut brief: Brief,
) -> Result<Prepared> {
    let folder = &context.folder;
    let (claude, environment) = match cli_for(context, run, variables).await? {
        Ok(found) => found,
        Err(attempt_result) => return Ok(Err(attempt_result)),
    };
    folder.create()?;
    if run.attempts.count == 0
        && let Err(attempt_result) = workplace::make_ready(context, run, &environment).await?
    {
        return Ok(Err(attempt_result));
    }
    snapshots::resume(context, run).await?;
    if let Some(worktree) = plan::own_worktree(context.config(), run)
        && let Err(error) = outer_instructions::copy_instructions_above(
            &worktree.path,
            &worktree.repository,
            &Written::of(&context.config().state),
        )
    {
        return Ok(Err(failure(format!("{error:#}"))));
    }
    write_guard_policy(folder, &workplace::policy(context, run))?;
    let mut others = others::work(context);
    // Leave out the checkout from which the worktree was made, since the session should not touch it.
    others.retain(|work| run.record.worktree.is_none() || !run.workplace.starts_with(&work.top));
    let prompt = match (&run.attempts.repair, &run.attempts.interruption) {
        (Some(findings), _) if run.attempts.is_repair_for_findings => {
            prompt::objections(findings, &others)
        }
        (Some(output), _) => prompt::repair(output, &others),
        (None, Some(why)) => prompt::resumption(why),
        (None, None) => {
            let writes = !run.plan.is_planning;
            if run.kind == Kind::Task && writes {
                brief.body += &prompt::others_changes_paragraph(&others);
            }
            let change = context.store().change(&run.claim_key).await?;
            if let Some(change) = change.as_ref().filter(|_| writes) {
                brief.body += &prompt::state_of_files(change);
                let pull = change.own_pull_request();
                if let Some(pull) = pull {
                    brief.body += &feedback::paragraph(pull, &failed_logs(context, pull).await?);
                }
                if let Some(style) = commit_style(context, run, change).await {
                    brief.body += &prompt::commit_paragraph(&style, change);
                    if let Some(template) = style
                        .pull_request_template
                        .as_ref()
                        .filter(|_| pull.is_none())
                    {
                        brief.body +=
                            &prompt::pull_request_paragraph(template, change.pull_request_text());
                    }
                }
            }
            if writes {
                brief.body += &prompt::sandbox_paragraph(&run.plan.terms);
            }
            let recalled =
                recall(context, run, change.as_ref(), &environment, &brief.query).await?;
            folder.keep_instructions(&prompt::instructions(&recalled, &brief.body))?;
            prompt::assemble(&recalled, &brief.body)
        }
    };
    let start = SessionStart {
        claude: &claude,
        environment: &environment,
        prompt: &prompt,
        role: Role::Author {
            remind: brief.remind,
        },
    };
    describe::session(context, run, start).await
}

/// Prepares the session that gives a second opinion.
async fn reader(context: &RunContext<'_>, run: &Run) -> Result<Prepared> {
    let (claude, environment) = match cli_for(context, run, &BTreeMap::new()).await? {
        Ok(found) => found,
        Err(attempt_result) => return Ok(Err(attempt_result)),
    };
    let prompt = match opinion::write_inputs(context, run).await {
        Ok(prompt) => prompt,
        Err(_) if context.shutdown.interrupt.is_cancelled() => return Err(Stopping.into()),
        Err(error) if store::is_store_error(&error) => return Err(error),
        Err(error) => return Ok(Err(failure(format!("{error:#}")))),
    };
    let spent = cost::of_session(context, run, &run.next_session()).unwrap_or_default();
    let start = SessionStart {
        claude: &claude,
        environment: &environment,
        prompt: &prompt,
        role: Role::Reader { spent },
    };
    describe::session(context, run, start).await
}

/// The path of `claude`, and its environment before the sandbox is applied.
async fn cli_for(
    context: &RunContext<'_>,
    run: &Run,
    variables: &BTreeMap<String, String>,
) -> Result<Result<(PathBuf, Environment), AttemptResult>> {
    let mut environment = workplace::environment(context, run).await?;
    environment.extend(variables);
    environment.extend(&switches(&run.plan.settings));
    Ok(match find_claude(context.config(), &environment) {
        Ok(claude) => Ok((claude, environment)),
        Err(reason) => Err(AttemptResult::of_external_failure(
            ExternalFailure::ClaudeUnavailable,
            reason,
            Timestamp::now(),
        )),
    })
}

/// Searches the org's memory for the prompt. A failed search does not stop the run.
async fn recall(
    context: &RunContext<'_>,
    run: &Run,
    change: Option<&Change>,
    environment: &Environment,
    query: &str,
) -> Result<Recalled> {
    let memory = context.memory()?;
    let task = (run.kind == Kind::Task).then_some(run.subject.as_str());
    let question = Question {
        change,
        text: query,
        workplace: &run.workplace,
        task,
    };
    let notes = memory
        .recall(
            &question,
            environment,
            &run.id,
            &context.folder.recall(),
            context.parent,
        )
        .await;
    if !context.is_cancelled() {
        health::note_recall(memory.org, context.store(), notes.as_ref().err()).await?;
        if let Err(error) = &notes {
            tracing::warn!(
                "run {} has no memory, as recall failed: {error:#}",
                run.short_id()
            );
        }
    }
    Ok(Recalled {
        guidance: memory.guidance().await?,
        notes: notes.unwrap_or_default(),
    })
}
