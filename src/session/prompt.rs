//! The prompt: recall, the body, and last the output discipline.

use std::path::Path;

use aho_corasick::AhoCorasick;

use crate::model::journal::token;
use crate::model::run::Run;

/// Part of the contract: the same bytes end every prompt.
const DISCIPLINE: &str = include_str!("discipline.md");
const NO_MEMORY: &str = "<!-- no memory available -->";
const SKILL: &str = "execute-task";
/// The tags that mark the prompt's parts.
const TAGS: [&str; 6] = ["<recall>", "</recall>", "<task>", "</task>", "<output-discipline>", "</output-discipline>"];

/// It always opens with `<`, so the CLI never takes it for a slash command.
pub fn assemble(recall: Option<&str>, body: &str) -> String {
    let recall = match recall.filter(|text| !text.is_empty()) {
        Some(text) => format!("<recall>\n{}\n</recall>", as_data(text)),
        None => NO_MEMORY.to_owned(),
    };
    format!("{recall}\n\n{body}\n\n{DISCIPLINE}")
}

/// For a session that is resumed, and has its task already.
pub fn resumption(why: &str) -> String {
    format!(
        "<!-- resumed -->\n\nThis session was cut short: {}.\n\nGo on from where you were, under the same instructions. \
         Your last tool call may or may not have taken effect, so check before you repeat it.\n\n{DISCIPLINE}",
        as_data(why)
    )
}

pub fn has_skill(workplace: &Path) -> bool {
    workplace.join(".claude/skills").join(SKILL).join("SKILL.md").is_file()
}

pub fn task_body(run: &Run, text: &str, has_skill: bool) -> String {
    let token = token(&run.id);
    let task = as_data(format!("# {}\n\n{text}", run.title).trim_end());
    let skill = if has_skill { format!(" Use this workplace's `{SKILL}` skill to do it.") } else { String::new() };
    format!(
        "Carry out task {id}, below, in the current folder.{skill}\n\n\
         <task>\n{task}\n</task>\n\n\
         You are running unattended, and nobody can answer a question. Leave your changes uncommitted, \
         and leave the task's status as it is: a person reviews the work.\n\n\
         This session's token is {token}\n\
         Before you stop, whether or not the task is finished, write one journal entry. Call the \
         `mcp__worker__journal` tool with what you did and found, the commands that verified it, what you \
         did not cover, and anything that only a person can decide. If your instructions have you write \
         to the org's journal directly instead, that entry must hold the whole token. \
         Then end with a short report for the reviewer.",
        id = run.subject,
    )
}

/// Other people's text cannot open or close a part of the prompt.
fn as_data(text: &str) -> String {
    let mut data = String::with_capacity(text.len());
    let tags = AhoCorasick::builder().ascii_case_insensitive(true).build(TAGS).expect("six short patterns always fit");
    tags.replace_all_with(text, &mut data, |_, tag, data| {
        data.push_str(&tag.replacen('<', "&lt;", 1));
        true
    });
    data
}
