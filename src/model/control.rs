//! What a message can advise a person to use. The command line calls it a command or a flag, and the board a button.

use super::ids::TaskId;
use super::text::shell_word;

/// Puts a control into the words of the interface that the person is using.
pub type Wording = fn(Control<'_>) -> String;

#[derive(Clone, Copy)]
pub enum Control<'a> {
    OnTask(TaskAction, &'a TaskId),
    /// Accepts the tasks together. `flags` repeat the request that was refused.
    AcceptAll {
        tasks: &'a [TaskId],
        flags: &'a str,
    },
    RebaseAll(&'a [TaskId]),
    /// The run with this id.
    Cancel(&'a str),
    ShowRun(&'a str),
    Pause,
    /// Lands on another branch, whose name the message may know.
    Onto(Option<&'a str>),
    NewBranch,
    SkipChecks,
    SkipEdits,
    AllowMixed,
    AllowSecrets,
    AllowFormatting,
}

#[derive(Clone, Copy)]
pub enum TaskAction {
    Accept,
    OpenPullRequest,
    PostAnswers,
    SendBack,
    SendBackWithComment,
    Rebase,
    Reject,
    Close,
    Amend,
    Check,
    ShowAnswers,
    ShowChange,
    ShowEdits,
    ShowWorktree,
}

/// The [`Wording`] of the command line.
pub fn as_command(control: Control<'_>) -> String {
    match control {
        Control::OnTask(action, id) => {
            let (verb, flags) = verb_and_flags(action);
            format!("`agent-worker task {verb} {}{flags}`", shell_word(id))
        }
        Control::AcceptAll { tasks, flags } => {
            format!("agent-worker task accept {}{flags}", words(tasks))
        }
        Control::RebaseAll(tasks) => format!("agent-worker task release {} --rebase", words(tasks)),
        Control::Cancel(run) => format!("`agent-worker cancel {run}`"),
        Control::ShowRun(run) => format!("`agent-worker runs {run}`"),
        Control::Pause => "`agent-worker pause`".to_owned(),
        Control::Onto(Some(branch)) => format!("--onto {}", shell_word(branch)),
        Control::Onto(None) => "--onto".to_owned(),
        Control::NewBranch => "--branch".to_owned(),
        Control::SkipChecks => "--no-checks".to_owned(),
        Control::SkipEdits => "--without-edits".to_owned(),
        Control::AllowMixed => "--mixed".to_owned(),
        Control::AllowSecrets => "--with-secrets".to_owned(),
        Control::AllowFormatting => "--formatted".to_owned(),
    }
}

fn verb_and_flags(action: TaskAction) -> (&'static str, &'static str) {
    match action {
        TaskAction::Accept => ("accept", ""),
        TaskAction::OpenPullRequest => ("accept", " --pr"),
        TaskAction::PostAnswers => ("accept", " --reply"),
        TaskAction::SendBack => ("release", ""),
        TaskAction::SendBackWithComment => ("release", " --comment TEXT"),
        TaskAction::Rebase => ("release", " --rebase"),
        TaskAction::Reject => ("reject", ""),
        TaskAction::Close => ("done", ""),
        TaskAction::Amend => ("amend", ""),
        TaskAction::Check => ("check", ""),
        TaskAction::ShowAnswers => ("show", ""),
        TaskAction::ShowChange => ("diff", ""),
        TaskAction::ShowEdits => ("diff", " --edits"),
        TaskAction::ShowWorktree => ("path", ""),
    }
}

fn words(ids: &[TaskId]) -> String {
    let words: Vec<String> = ids.iter().map(|id| shell_word(id)).collect();
    words.join(" ")
}
