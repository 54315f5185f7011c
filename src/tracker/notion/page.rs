//! Reading a row's values.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use crate::config::bindings::same_name;

#[derive(Debug, Clone, Deserialize)]
pub struct Page {
    pub id: String,
    pub created_time: Timestamp,
    #[serde(default)]
    pub last_edited_time: Timestamp,
    #[serde(default)]
    pub in_trash: bool,
    #[serde(default)]
    pub is_archived: bool,
    #[serde(default)]
    parent: Value,
    properties: BTreeMap<String, Value>,
}

impl Page {
    pub fn is_in(&self, source_id: &str) -> bool {
        self.parent["data_source_id"] == source_id
    }

    /// Null if the page has no such column.
    pub fn value(&self, name: &str) -> &Value {
        let alike = || {
            self.properties
                .iter()
                .find(|(own, _)| same_name(own, name))
                .map(|(_, value)| value)
        };
        self.properties
            .get(name)
            .or_else(alike)
            .unwrap_or(&Value::Null)
    }

    pub fn title(&self) -> String {
        self.properties
            .values()
            .find(|value| value["type"] == "title")
            .map(text_of)
            .unwrap_or_default()
    }

    /// A column's value as text. A multi-select has a line for each option.
    pub fn text(&self, name: &str) -> String {
        text_of(self.value(name))
    }

    pub fn related(&self, name: &str) -> Vec<String> {
        strings(&self.value(name)["relation"], "id")
            .map(str::to_owned)
            .collect()
    }

    /// The checkouts that a column names, each as `repo` or `owner/repo`.
    pub fn repos(&self, name: &str) -> Vec<String> {
        let (text, is_text) = (self.text(name), self.value(name)["type"] == "rich_text");
        let words = text.split(|c: char| ",;\n".contains(c) || (is_text && c.is_whitespace()));
        words
            .map(repo_name)
            .filter(|name| !name.is_empty())
            .collect()
    }
}

fn text_of(value: &Value) -> String {
    let kind = value["type"].as_str().unwrap_or_default();
    let content = &value[kind];
    match kind {
        "title" | "rich_text" => plain_text(content),
        "multi_select" => strings(content, "name").collect::<Vec<_>>().join("\n"),
        "status" | "select" => content["name"].as_str().unwrap_or_default().to_owned(),
        _ => content.as_str().unwrap_or_default().to_owned(),
    }
}

pub fn plain_text(rich_text: &Value) -> String {
    strings(rich_text, "plain_text").collect()
}

fn strings<'a>(list: &'a Value, key: &'a str) -> impl Iterator<Item = &'a str> {
    list.as_array()
        .into_iter()
        .flatten()
        .filter_map(move |item| item[key].as_str())
}

fn repo_name(written: &str) -> String {
    let written = written.trim();
    let path = match written.split_once("://") {
        Some((_, rest)) => rest.split_once('/').map(|(_, path)| path),
        None => written
            .split_once(':')
            .map(|(_, path)| path)
            .or(written.strip_prefix("github.com/")),
    };
    let Some(path) = path else {
        return written.trim_end_matches(".git").to_owned();
    };
    // A link may lead to a branch or a file, and GitLab nests its groups.
    let parts = path
        .split(['?', '#'])
        .next()
        .unwrap_or_default()
        .split('/')
        .filter(|part| !part.is_empty());
    let is_inside = |(depth, part): &(usize, &str)| {
        *depth >= 2 && ["-", "tree", "blob", "issues", "pull", "src"].contains(part)
    };
    let parts: Vec<&str> = parts
        .enumerate()
        .take_while(|part| !is_inside(part))
        .map(|(_, part)| part)
        .collect();
    parts[parts.len().saturating_sub(2)..]
        .join("/")
        .trim_end_matches(".git")
        .to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_git_url_names_its_repo() {
        for written in [
            "acme/api",
            "git@github.com:acme/api.git",
            "ssh://git@host:2222/acme/api.git",
            "https://user:password@github.com/acme/api/",
            "https://github.com/acme/api/tree/main/src?x=1",
            "https://gitlab.com/group/acme/api/-/tree/main",
            "github.com/acme/api",
        ] {
            assert_eq!(super::repo_name(written), "acme/api", "{written}");
        }
    }
}
