//! Telling a person, through a webhook or a program. A webhook's URL is a secret, and is in no
//! message.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::item::Item;
use crate::config::notify::Channel;
use crate::config::{Config, secrets};
use crate::http;
use crate::model::text::{clip, markdown_line, one_line, printable, without_mentions};
use crate::process::child::{ExitStatus, Spec};
use crate::process::environment::Environment;
use crate::process::helper::Helper;
use crate::process::parent::Parent;

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// The three services' limits, in bytes, which are never fewer than characters.
const DISCORD_BYTES: usize = 1990;
const NTFY_BYTES: usize = 4000;
const SLACK_BYTES: usize = 12_000;

pub struct Message {
    plain: String,
    markdown: String,
    /// What a program gets beside the text.
    data: Value,
}

impl Message {
    pub fn about(item: &Item, config: &Config) -> Self {
        let sender = config.identity.as_ref().map_or_else(
            || "agent-worker".to_owned(),
            |name| format!("agent-worker ({name})"),
        );
        let line = format!(
            "{sender}: {}: {}",
            item.heading(),
            one_line(&item.detail, 1000)
        );
        let plain = without_mentions(&printable(&format!("{line}\nNext: {}", item.next)));
        Self {
            plain,
            markdown: format!(
                "{}\nNext: {}",
                markdown_line(&line, 1500),
                markdown_line(&item.next, 200)
            ),
            data: json!(item),
        }
    }

    pub fn digest(markdown: &str) -> Self {
        Self {
            plain: markdown.to_owned(),
            markdown: markdown.to_owned(),
            data: json!({ "kind": "digest" }),
        }
    }

    /// Slack reads `text`, Discord `content`, and ntfy `message`.
    fn webhook_body(&self) -> Value {
        let cut = |text: &str, bytes| {
            if text.len() > bytes {
                format!("{}…", clip(text, bytes))
            } else {
                text.to_owned()
            }
        };
        json!({
            "text": cut(&self.plain, SLACK_BYTES).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            "content": cut(&self.markdown, DISCORD_BYTES),
            "message": cut(&self.plain, NTFY_BYTES),
            "allowed_mentions": { "parse": [] },
        })
    }

    pub async fn send(&self, channel: &Channel, config: &Config) -> Result<()> {
        let sent = match channel {
            // Without these, ntfy would show the JSON itself.
            Channel::Webhook(name) => {
                let post = |client: reqwest::Client, url| {
                    client
                        .post(url)
                        .header("X-Template", "yes")
                        .header("X-Message", "{{.message}}")
                        .json(&self.webhook_body())
                };
                request(name, "webhook_url_env", post).await
            }
            Channel::Program(argv) => self.hand_to(argv, config).await,
        };
        sent.with_context(|| format!("cannot notify through {}", channel.name()))
    }

    async fn hand_to(&self, argv: &[String], config: &Config) -> Result<()> {
        let mut input = self.data.clone();
        input["text"] = json!(self.plain);
        let line = format!("{input}\n");
        let helper = Helper {
            spec: Spec::new(argv.to_vec(), config.folder(), TIME_LIMIT),
            environment: &Environment::new(config),
            input: line.as_bytes(),
            merges_streams: true,
            kept_output_bytes: 0,
        };
        let answer = helper.run(&Parent::default(), &mut std::io::sink()).await?;
        ensure!(answer.status == ExitStatus::Code(0), "it {}", answer.status);
        Ok(())
    }
}

pub async fn ping(name: &str) -> Result<()> {
    request(name, "heartbeat_url_env", |client, url| client.get(url))
        .await
        .context("cannot ping the heartbeat URL")
}

/// The URL in the secret called `name`.
pub fn url(name: &str, key: &str) -> Result<url::Url> {
    let url = url::Url::parse(&secrets::require(name, key)?)
        .ok()
        .filter(|url| url.scheme().starts_with("http"));
    url.with_context(|| format!("{name} (`{key}`) does not hold an http or https URL; correct it"))
}

async fn request(
    name: &str,
    key: &str,
    build: impl FnOnce(reqwest::Client, url::Url) -> reqwest::RequestBuilder,
) -> Result<()> {
    let url = url(name, key)?;
    let status = build(http::client(&url, TIME_LIMIT)?, url)
        .send()
        .await
        .map_err(|error| anyhow!(http::cause(error)))?
        .status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
