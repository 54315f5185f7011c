//! The tools that `allowed_tools` names.

/// The built-in tools that people commonly allow. A name that is not listed may be a newer tool.
const BUILT_IN: [&str; 13] = [
    "Agent",
    "Bash",
    "Edit",
    "Glob",
    "Grep",
    "NotebookEdit",
    "Read",
    "Skill",
    "Task",
    "TodoWrite",
    "WebFetch",
    "WebSearch",
    "Write",
];

/// All tool names in `allowed_tools`. One entry may hold several names.
pub fn all_in(allowed_tools: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for entry in allowed_tools {
        names.extend(without_patterns(entry).split([',', ' ']).map(str::to_owned));
    }
    names
}

/// The names that differ from a built-in tool's only in case, each with the correct spelling.
pub fn miscased(allowed_tools: &[String]) -> Vec<(String, &'static str)> {
    let with_its_tool = |name: String| {
        let tool = BUILT_IN
            .into_iter()
            .find(|tool| tool.eq_ignore_ascii_case(&name))?;
        (tool != name).then_some((name, tool))
    };
    all_in(allowed_tools)
        .into_iter()
        .filter_map(with_its_tool)
        .collect()
}

/// `Bash(grep mcp__x *)` names only Bash, so what is in parentheses is left out.
fn without_patterns(entry: &str) -> String {
    let mut depth = 0_u32;
    let mut kept = String::new();
    for character in entry.chars() {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ if depth == 0 => kept.push(character),
            _ => {}
        }
    }
    kept
}
