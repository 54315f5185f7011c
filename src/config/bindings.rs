//! A layer's `_schema.md`: which Notion databases are the org's, and what their columns are called.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Deserializer};
use serde_saphyr::Location;
use uuid::Uuid;

use super::yaml::{self, error_at, scalar};
use crate::files::text_file;
use crate::model::error::bad_input;
use crate::model::task::Stage;

pub const SCHEMA_FILE: &str = "_schema.md";

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bindings {
    pub tracker: NotionId,
    pub activity_log: NotionId,
    #[serde(default)]
    pub status: StatusNames,
    /// The relations to follow from a task, and then the column that names the repos.
    #[serde(default = "default_workplace")]
    pub workplace: Vec<String>,
    #[serde(default)]
    pub log: LogNames,
    pub priority: Option<String>,
    pub blocked_by: Option<String>,
    pub builds_on: Option<String>,
}

fn default_workplace() -> Vec<String> {
    ["Project", "Solution", "Repos"].map(str::to_owned).into()
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StatusNames {
    pub property: String,
    unreleased: String,
    ready: String,
    in_progress: String,
    review: String,
    done: String,
}

impl Default for StatusNames {
    fn default() -> Self {
        Self {
            property: "Status".into(),
            unreleased: "Not started".into(),
            ready: "Ready".into(),
            in_progress: "In progress".into(),
            review: "Review".into(),
            done: "Done".into(),
        }
    }
}

impl StatusNames {
    pub fn of(&self, stage: Stage) -> &str {
        match stage {
            Stage::Unreleased => &self.unreleased,
            Stage::Ready => &self.ready,
            Stage::InProgress => &self.in_progress,
            Stage::Review => &self.review,
            Stage::Done => &self.done,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogNames {
    pub session: String,
    pub status: String,
    pub draft: String,
    pub r#final: String,
    pub task: String,
}

impl Default for LogNames {
    fn default() -> Self {
        Self {
            session: "Session".into(),
            status: "Status".into(),
            draft: "Draft".into(),
            r#final: "Final".into(),
            task: "Task".into(),
        }
    }
}

/// Compares names, ignoring letter case and surrounding whitespace.
pub fn same_name(one: &str, other: &str) -> bool {
    one.trim().to_lowercase() == other.trim().to_lowercase()
}

impl Bindings {
    pub fn ids(&self) -> String {
        format!("{} {}", self.tracker, self.activity_log)
    }

    pub fn load(layer: &Path) -> Result<Self> {
        let path = layer.join(SCHEMA_FILE);
        if !path.is_file() {
            return Err(bad_input!(
                "there is no {}; write it with `agent-worker init --notion PAGE_URL`, or correct `layer`",
                path.display()
            ));
        }
        Self::parse(&path, &text_file::read(&path)?)
    }

    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let refuse = |cause: &str| error_at(path, Location::UNKNOWN, cause);
        let text = text.replace('\r', "\n");
        let mut fences = text
            .lines()
            .enumerate()
            .filter(|(_, line)| line.trim() == "---")
            .map(|(index, _)| index);
        let (true, Some(start), Some(end)) = (
            text.trim_start().starts_with("---"),
            fences.next(),
            fences.next(),
        ) else {
            return Err(refuse(
                "the file must start with YAML between two lines of `---`",
            ));
        };
        // Blank out the lines before the YAML instead of dropping them, so that errors give the file's line numbers.
        let lines = text
            .lines()
            .take(end)
            .enumerate()
            .map(|(index, line)| if index <= start { "" } else { line });
        let bindings: Self = yaml::parse(path, &lines.collect::<Vec<_>>().join("\n"))?;
        if !(1..=8).contains(&bindings.workplace.len()) {
            return Err(refuse(
                "`workplace` needs 1 to 8 names: the relations to follow, then the column of repos",
            ));
        }
        let names = Stage::ALL.map(|stage| bindings.status.of(stage));
        if (1..names.len()).any(|count| {
            names[..count]
                .iter()
                .any(|name| same_name(name, names[count]))
        }) {
            return Err(refuse(
                "two stages under `status` have one name; give each its own option",
            ));
        }
        Ok(bindings)
    }
}

/// The id of a Notion page, database or data source.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct NotionId(pub Uuid);

impl NotionId {
    /// Parses a bare id, or the id that ends a URL's path. The query is ignored, since it may hold a view's id.
    pub fn parse(text: &str) -> Option<Self> {
        let path = text
            .trim()
            .trim_matches(['<', '>'])
            .split(['?', '#'])
            .next()?
            .trim_end_matches('/');
        let ending = |length| Uuid::try_parse(path.get(path.len().checked_sub(length)?..)?).ok();
        ending(32).or_else(|| ending(36)).map(Self)
    }

    /// Like [`Self::parse`], but prefers the `p=` parameter, which names a page that is open beside its database.
    pub fn parse_page(text: &str) -> Option<Self> {
        let open = text
            .split(['?', '&'])
            .skip(1)
            .find_map(|parameter| parameter.strip_prefix("p="));
        Self::parse(open.unwrap_or(text))
    }
}

impl std::fmt::Display for NotionId {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl<'de> Deserialize<'de> for NotionId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            Self::parse(text)
                .ok_or_else(|| "this holds no Notion id; paste the database's link".to_owned())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_line_end_will_do() {
        let id = "1f2e3d4c5b6a47988796a5b4c3d2e1f0";
        let parse = |end| {
            Bindings::parse(
                Path::new("a"),
                &[
                    "---",
                    &format!("tracker: {id}"),
                    &format!("activity_log: {id}"),
                    "---",
                ]
                .join(end),
            )
        };
        assert_eq!(parse("\r").unwrap(), parse("\n").unwrap());
    }

    #[test]
    fn an_id_is_found_in_whatever_people_paste() {
        let (hex, other) = (
            "1f2e3d4c5b6a47988796a5b4c3d2e1f0",
            "00000000000040008000000000000000",
        );
        let id = NotionId::parse("1F2E3D4C-5B6A-4798-8796-A5B4C3D2E1F0");
        assert!(id.is_some());
        for pasted in [
            format!("https://www.notion.so/acme/Café-decade-{hex}?v={other}&pvs=4"),
            format!("app.notion.com/p/{hex}/#{other}"),
            format!("<https://notion.so/{hex}>"),
        ] {
            assert_eq!(NotionId::parse(&pasted), id, "{pasted}");
        }
        assert_eq!(
            NotionId::parse_page(&format!("https://notion.so/{other}?v={other}&p={hex}&pm=s")),
            id
        );
        assert_eq!(
            NotionId::parse("https://www.notion.so/acme/ééééééééééééééééééé1"),
            None
        );
    }
}
