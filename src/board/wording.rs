//! What the pages call each control. The forms and the messages both take their words from here.

use crate::model::control::{Control, TaskAction};

pub fn label(control: Control<'_>) -> &'static str {
    match control {
        Control::OnTask(action, _) => label_of(action),
        Control::AcceptAll { .. } => label_of(TaskAction::Accept),
        Control::RebaseAll(_) => label_of(TaskAction::Rebase),
        Control::Cancel(_) => "Cancel run",
        Control::ShowRun(_) => "Log and receipt",
        Control::Pause => "Pause",
        Control::Onto(_) => "Onto another branch",
        Control::NewBranch => "Onto a new branch",
        Control::SkipChecks => "Do not run the checks again",
        Control::SkipEdits => "Leave out the edits",
        Control::AllowMixed => "Land others' edits too",
        Control::AllowSecrets => "Push what looks like a key",
        Control::AllowFormatting => "Land what the git hooks change",
    }
}

pub fn label_of(action: TaskAction) -> &'static str {
    match action {
        TaskAction::Accept => "Accept",
        TaskAction::OpenPullRequest => "As a pull request",
        TaskAction::PostAnswers => "Post the session's answers in my name",
        TaskAction::SendBack | TaskAction::SendBackWithComment => "Send back",
        TaskAction::Rebase => "With the change rebased onto its branch",
        TaskAction::Reject => "Reject",
        TaskAction::Close => "Mark as done",
        TaskAction::Amend => "Take in the edits",
        TaskAction::Check => "Run the checks",
        TaskAction::ShowAnswers => "Pull request",
        TaskAction::ShowChange => "Change",
        TaskAction::ShowEdits => "Edits by hand",
        TaskAction::ShowWorktree => "its worktree",
    }
}

/// The board's [`Wording`](crate::model::control::Wording).
pub fn on_a_page(control: Control<'_>) -> String {
    let own = label(control);
    let send_back = label_of(TaskAction::SendBack);
    match control {
        Control::OnTask(TaskAction::ShowWorktree, _) => own.to_owned(),
        Control::OnTask(TaskAction::Rebase, id) => {
            format!("“{send_back}” on task {id}, “{own}”,")
        }
        Control::OnTask(_, id) => format!("“{own}” on task {id}"),
        Control::AcceptAll { tasks, .. } => {
            format!("“{own}” on task {}", tasks.join(", then on task "))
        }
        Control::RebaseAll(tasks) => {
            format!("“{send_back}” on task {}, “{own}”", tasks.join(", "))
        }
        Control::Onto(Some(branch)) => format!("“{own}”, with the name {branch}"),
        _ => format!("“{own}”"),
    }
}
