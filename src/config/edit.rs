//! Adding a workplace to the config file, with all of its comments and its layout kept.
//!
//! No YAML library writes a file back as it was. So lines are inserted at each place that looks right, and the first
//! result that parses to the old config plus the new entry is taken.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::yaml;
use crate::files::write_atomically;
use crate::model::error::bad_input;
use crate::model::text::pattern;

/// `entry` is the YAML of one key of `workplaces`, with no indent.
pub fn add_workplace(path: &Path, org: &str, entry: &str) -> Result<()> {
    // The file may be a link into a repository of dotfiles.
    let path = path
        .canonicalize()
        .with_context(|| format!("cannot find {}", path.display()))?;
    let old = fs::read_to_string(&path).unwrap_or_default();
    let Some(new) = with_workplace(&old, org, entry) else {
        return Err(bad_input!(
            "{} is laid out in a way that cannot be added to, and was left as it is. Add this under `workplaces` of the org \
             `{org}`:\n\n{entry}",
            path.display()
        ));
    };
    let permissions = fs::metadata(&path)?.permissions();
    write_atomically(&path, new.as_bytes())?;
    Ok(fs::set_permissions(&path, permissions)?)
}

fn with_workplace(old: &str, org: &str, entry: &str) -> Option<String> {
    let mut wanted = parsed(old)?;
    let mut orgs = wanted["orgs"].as_array_mut()?.iter_mut();
    let keys = orgs.find(|keys| {
        keys["name"] == org
            || keys["name"]
                .as_i64()
                .is_some_and(|name| name.to_string() == org)
    })?;
    let (name, own_keys) = parsed(entry)?.as_object()?.clone().into_iter().next()?;
    let workplaces = keys
        .as_object_mut()?
        .entry("workplaces")
        .or_insert(Value::Null);
    if workplaces.is_null() {
        *workplaces = json!({});
    }
    workplaces.as_object_mut()?.insert(name, own_keys);

    let text = with_room_for_keys(&old.replace("\r\n", "\n"), org);
    let lines: Vec<&str> = text.lines().collect();
    let mut candidates =
        (0..lines.len()).filter_map(|position| inserted_after(&lines, position, entry));
    let new = candidates.find(|text| parsed(text).as_ref() == Some(&wanted))?;
    Some(if old.contains("\r\n") {
        new.replace('\n', "\r\n")
    } else {
        new
    })
}

/// The file's values, with each org that is only a name written as a map.
fn parsed(text: &str) -> Option<Value> {
    let mut values: Value = yaml::parse(Path::new(""), text.trim_start_matches('\u{feff}')).ok()?;
    let orgs = values.get_mut("orgs").and_then(Value::as_array_mut);
    for org in orgs.into_iter().flatten().filter(|org| org.is_string()) {
        *org = json!({ "name": org.take() });
    }
    Some(values)
}

/// Rewrites `orgs: [NAME]` and `- NAME` so that keys can follow.
fn with_room_for_keys(text: &str, org: &str) -> String {
    let name = format!(r#"(["']?{}["']?)"#, regex::escape(org));
    let text = pattern(&format!(r"(?m)^orgs: *\[ *{name} *\](.*)$"))
        .replace(text, "orgs:$2\n  - name: $1");
    let (before, orgs) = text.split_at(text.find("orgs:").unwrap_or_default());
    let orgs = pattern(&format!(r"(?m)^( *- +){name}( *(#.*)?)$")).replace(orgs, "${1}name: $2$3");
    format!("{before}{orgs}")
}

/// The text with `entry` at the end of the block that the line at `position` begins, if that is `workplaces`, or is in, if
/// that line is an org's `name`.
fn inserted_after(lines: &[&str], position: usize, entry: &str) -> Option<String> {
    let key = lines[position].trim_start_matches([' ', '-']);
    let column = lines[position].len() - key.len();
    let indent_of = |line: &str| line.len() - line.trim_start().len();
    let later = (position + 1..lines.len())
        .filter(|at| !lines[*at].trim().is_empty() && !lines[*at].trim().starts_with('#'));
    let (least_indent, block) = if key.starts_with("workplaces:") {
        let first_entry = later.clone().next().map(|at| indent_of(lines[at]));
        let indent = first_entry
            .filter(|indent| *indent > column)
            .unwrap_or(column + 2);
        (indent, entry.to_owned())
    } else if key.starts_with("name:") {
        (
            column,
            format!("workplaces:\n{}", textwrap::indent(entry, "  ")),
        )
    } else {
        return None;
    };
    let last = later
        .take_while(|at| indent_of(lines[*at]) >= least_indent)
        .last();
    let (before, after) = lines.split_at(last.unwrap_or(position) + 1);
    let block = textwrap::indent(&block, &" ".repeat(least_indent));
    let all: Vec<&str> = before
        .iter()
        .copied()
        .chain(block.lines())
        .chain(after.iter().copied())
        .collect();
    Some(all.join("\n") + "\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_goes_to_its_org_in_each_layout_and_nothing_else_changes() {
        for (old, new) in [
            (
                "orgs:\n- name: other\n  workplaces:\n    a: {}\n- workplaces: # mine\n     b: {}\n  name: acme\n\n# The end\nenv: {}",
                "orgs:\n- name: other\n  workplaces:\n    a: {}\n- workplaces: # mine\n     b: {}\n     web:\n       base: x\n  name: acme\n\n# The end\nenv: {}\n",
            ),
            (
                "\u{feff}orgs:\r\n  - name: acme\r\n    checks:\r\n    - name: t\r\n",
                "\u{feff}orgs:\r\n  - name: acme\r\n    checks:\r\n    - name: t\r\n    workplaces:\r\n      web:\r\n        base: x\r\n",
            ),
            (
                "orgs: [acme] # one\n",
                "orgs: # one\n  - name: acme\n    workplaces:\n      web:\n        base: x\n",
            ),
            (
                "orgs:\n  - acme\n  - other\n",
                "orgs:\n  - name: acme\n    workplaces:\n      web:\n        base: x\n  - other\n",
            ),
        ] {
            assert_eq!(
                with_workplace(old, "acme", "web:\n  base: x\n").as_deref(),
                Some(new)
            );
        }
        assert_eq!(
            with_workplace("orgs: [{ name: acme }]\n", "acme", "web:\n  base: x\n"),
            None
        );
    }
}
