//! The `notify:` list.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::secrets::SecretName;
use super::yaml::{Argv, Spanned, error_at};

#[derive(Debug, Clone)]
pub enum Channel {
    /// Holds the name of the secret that contains the webhook's URL.
    Webhook(String),
    Program(Vec<String>),
}

impl Channel {
    pub fn name(&self) -> String {
        match self {
            Self::Webhook(name) => format!("the webhook in {name}"),
            Self::Program(argv) => format!("`{}`", argv.join(" ")),
        }
    }
}

/// An entry of `notify`. It has exactly one of its keys.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "channel")]
pub(super) struct ChannelFile {
    /// The variable that holds a Slack, Discord or ntfy URL.
    webhook_url_env: Option<SecretName>,
    /// A program that gets the item as JSON on stdin.
    argv: Option<Argv>,
}

pub(super) fn channels(written: Vec<Spanned<ChannelFile>>, path: &Path) -> Result<Vec<Channel>> {
    let channel = |Spanned { value, referenced }| match value {
        ChannelFile {
            webhook_url_env: Some(name),
            argv: None,
        } => Ok(Channel::Webhook(name.0)),
        ChannelFile {
            webhook_url_env: None,
            argv: Some(argv),
        } => Ok(Channel::Program(
            argv.resolve(path.parent().unwrap_or(path))?,
        )),
        _ => Err(error_at(
            path,
            referenced,
            "an entry of `notify` needs exactly one of `webhook_url_env` and `argv`",
        )),
    };
    written.into_iter().map(channel).collect()
}
