//! The tool calls that a session really made, from its saved output.

use std::collections::HashMap;

use jiff::Timestamp;

use super::events;
use super::transcript::EDIT_TOOLS;
use crate::process::folder::ChildFolder;
use crate::process::lines::Tail;

#[derive(Debug, Clone)]
pub enum CallEffect {
    Shell(String),
    Edit(String),
}

pub struct Finished {
    pub action: CallEffect,
    pub succeeded: bool,
    pub at: Option<Timestamp>,
}

/// Passes each shell or edit call to `take`, in the order in which they finished. Includes subagents' calls.
pub fn read(attempt: &ChildFolder, mut take: impl FnMut(Finished)) {
    let mut pending = HashMap::new();
    let mut event = |event: events::CliEvent| {
        let is_excused = event
            .tool_use_result
            .0
            .as_ref()
            .is_some_and(|result| result.excuse.0.is_some());
        for block in event.blocks() {
            let subject = || {
                block
                    .input
                    .0
                    .as_ref()
                    .map_or("", |input| input.subject())
                    .to_owned()
            };
            match (block.kind.text(), block.name.text()) {
                ("tool_use", "Bash") => {
                    _ = pending.insert(block.id.text().to_owned(), CallEffect::Shell(subject()))
                }
                ("tool_use", tool) if EDIT_TOOLS.contains(&tool) => {
                    _ = pending.insert(block.id.text().to_owned(), CallEffect::Edit(subject()))
                }
                ("tool_result", _) => {
                    pending
                        .remove(block.id.text())
                        .into_iter()
                        .for_each(|action| {
                            take(Finished {
                                action,
                                succeeded: block.is_error.0 != Some(true) && !is_excused,
                                at: event.timestamp.0,
                            });
                        })
                }
                _ => {}
            }
        }
    };
    // A read error is ignored: calls that cannot be read confirm no claim.
    Tail::new(attempt.stdout())
        .read(true, |piece| {
            _ = piece.whole && events::parse(piece.bytes, &mut event)
        })
        .ok();
}
