//! An org: one tracker, one journal, one memory, and their workplaces.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::rules::Rules;
use super::secrets::{GITHUB_TOKENS, NOTION_TOKEN};
use super::service::Service;

#[derive(Debug, Clone)]
pub struct Org {
    pub name: String,
    pub tracker: TrackerKind,
    /// Why this tracker was chosen, for `doctor`.
    pub tracker_reason: String,
    pub tracker_is_named: bool,
    pub service: Service,
    /// The org's GitHub repos, each as `owner/name`. A GitHub org has at least one.
    pub repos: Vec<String>,
    pub layer: PathBuf,
    pub memory: Memory,
    /// The rules for workplaces that have none of their own.
    pub rules: Rules,
    /// Each workplace's own rules, by its name.
    pub workplaces: BTreeMap<String, Rules>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Memory {
    BuiltIn,
    /// The org's `recall_argv`.
    Command(Vec<String>),
    /// The `agent_ctx_bin` program, which does both recall and mirroring.
    AgentCtx(String),
}

impl Memory {
    pub fn recall_argv(&self) -> Option<Vec<String>> {
        match self {
            Self::BuiltIn => None,
            Self::Command(argv) => Some(argv.clone()),
            Self::AgentCtx(program) => Some(vec![program.clone(), "recall".to_owned()]),
        }
    }
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum TrackerKind {
    Local,
    Notion,
    Github,
}

impl Org {
    pub fn is_local(&self) -> bool {
        self.tracker == TrackerKind::Local
    }

    /// The org's own rules, and then each workplace's.
    pub fn all_rules(&self) -> impl Iterator<Item = &Rules> {
        [&self.rules].into_iter().chain(self.workplaces.values())
    }

    /// The variables under which the org's sessions get its tracker's token.
    pub fn shared_token_names(&self) -> Vec<&str> {
        match self.tracker {
            TrackerKind::Notion if self.service.share_token => {
                vec![&self.service.token_env, NOTION_TOKEN]
            }
            TrackerKind::Github if self.service.share_token => {
                vec![&self.service.token_env, GITHUB_TOKENS[0], GITHUB_TOKENS[1]]
            }
            TrackerKind::Notion | TrackerKind::Github | TrackerKind::Local => Vec::new(),
        }
    }
}
