//! Renders a session's events as human-readable lines.

use super::events::{self, CliEvent, EventBlock};
use crate::model::text::one_line;
use crate::process::keeper::{LEFT_OUT_EVENT, text_marker};

const WIDTH: usize = 160;

/// Describes one line of the session's stdout. Events of no interest to a person produce no lines.
pub fn describe(line: &[u8]) -> Vec<String> {
    let mut described = Vec::new();
    if !events::parse(line, |event| described.extend(event_lines(&event))) {
        described.push(String::from_utf8_lossy(line).trim_end().to_owned());
    }
    described
}

fn event_lines(event: &CliEvent) -> Vec<String> {
    let indent = if event.parent_tool_use_id.0.is_some() {
        "    "
    } else {
        ""
    };
    let line = match (event.kind.text(), event.subtype.text()) {
        ("assistant" | "user", _) => {
            return event
                .blocks()
                .iter()
                .filter_map(block_line)
                .map(|line| format!("{indent}{line}"))
                .collect();
        }
        ("system", "init") => format!("-- session started, model {}", event.model.text()),
        ("system", "api_retry") => format!(
            "-- retry {} after {}",
            event.attempt.0.unwrap_or(1),
            event.error.text()
        ),
        ("system", "permission_denied") => format!("-- {} was denied", event.tool_name.text()),
        (LEFT_OUT_EVENT, _) => text_marker(event.bytes.0.unwrap_or_default()),
        ("result", _) => {
            format!(
                "-- session ended: {} {}",
                event.terminal_reason.text(),
                one_line(event.result.text(), WIDTH)
            )
        }
        _ => return Vec::new(),
    };
    vec![line.trim_end().to_owned()]
}

fn block_line(block: &EventBlock) -> Option<String> {
    match block.kind.text() {
        "text" => Some(block.text.text().trim().to_owned()),
        "tool_use" => {
            let subject = block.input.0.as_ref().map_or("", |input| input.subject());
            Some(format!(
                "> {} {}",
                block.name.text(),
                one_line(subject, WIDTH)
            ))
        }
        "tool_result" => {
            let mark = if block.is_error.0 == Some(true) {
                "failed: "
            } else {
                ""
            };
            let output = console::strip_ansi_codes(block.content.0.as_deref().unwrap_or("done"));
            Some(format!("  {mark}{}", one_line(&output, WIDTH)))
        }
        _ => None,
    }
}
