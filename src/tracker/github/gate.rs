//! Decides whether the Ready label approves an issue's current text, as a pure function of the issue's history.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::issue::{IN_PROGRESS, Label, READY, User, login};

#[derive(Debug, Serialize, Deserialize)]
pub struct IssueEvent {
    id: u64,
    event: String,
    actor: Option<User>,
    label: Option<Label>,
    created_at: Timestamp,
}

impl IssueEvent {
    fn is(&self, event: &str, label: &str) -> bool {
        self.event == event
            && self
                .label
                .as_ref()
                .is_some_and(|its| its.name.eq_ignore_ascii_case(label))
    }
}

pub enum IssueEdits {
    /// Who edited the body, and when.
    Known(Vec<(String, Timestamp)>),
    /// The edit history is unavailable. All that is known is when the issue last changed, and that
    /// its author may edit it.
    Unknown {
        author: String,
        updated_at: Timestamp,
    },
}

/// An action that invalidates the release, unless `login` has write access.
#[derive(Debug, PartialEq)]
pub struct Act {
    pub login: String,
    pub did: &'static str,
}

/// The actions that the release depends on. `None` if no event shows who applied the Ready label.
pub fn acts(mut events: Vec<IssueEvent>, edits: IssueEdits) -> Option<Vec<Act>> {
    events.sort_by_key(|event| (event.created_at, event.id));
    let (mut is_claimed, mut release, mut last) = (false, None, None);
    for event in &events {
        is_claimed =
            event.is("labeled", IN_PROGRESS) || (is_claimed && !event.is("unlabeled", IN_PROGRESS));
        if event.is("labeled", READY) {
            // A worker that undoes its claim applies the label again without reviewing the text, so
            // the earlier release still counts.
            (release, last) = (release.filter(|_| is_claimed).or(Some(event)), Some(event));
        }
    }
    let (release, last) = (release?, last?);
    let by = |event: &IssueEvent, did| Act {
        login: login(&event.actor).to_owned(),
        did,
    };
    let mut acts = vec![
        by(release, "applied its label"),
        by(last, "applied its label"),
    ];
    // Times are truncated to the second, so an event that ties with the release may have come after it.
    let since = release.created_at;
    for event in events.iter().filter(|event| event.created_at >= since) {
        acts.extend(
            (event.event == "renamed").then(|| by(event, "changed its title after the release")),
        );
        acts.extend(
            (event.event == "reopened").then(|| by(event, "reopened it after the release")),
        );
    }
    match edits {
        IssueEdits::Known(edits) => acts.extend(
            (edits.into_iter().filter(|(_, time)| *time >= since)).map(|(login, _)| Act {
                login,
                did: "edited its text after the release",
            }),
        ),
        IssueEdits::Unknown { author, updated_at } => {
            acts.extend((updated_at > since).then_some(Act {
                login: author,
                did: "may have edited its text after the release",
            }))
        }
    }
    Some(acts)
}
