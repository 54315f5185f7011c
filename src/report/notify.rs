//! Sends notifications through a webhook or a program. A webhook's URL is a secret, so no message includes it.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use pulldown_cmark::{Event, Parser, Tag, TagEnd};
use serde_json::{Value, json};

use super::item::Item;
use crate::config::notify::Channel;
use crate::config::{Config, secrets};
use crate::http;
use crate::model::clock::time_until;
use crate::model::text::{clip, markdown_line, one_line, printable, without_mentions};
use crate::process::child::{ExitStatus, Spec};
use crate::process::environment::Environment;
use crate::process::helper::Helper;
use crate::process::parent::WaitContext;
use crate::resources::Resources;
use crate::scrub::Scrubber;
use crate::store::Store;

/// The subject of the notice that reports a failing heartbeat.
pub const HEARTBEAT: &str = "the heartbeat";

const TIME_LIMIT: Duration = Duration::from_secs(10);
/// Message size limits. They count bytes, which is safe because a text never has more characters than bytes.
const DISCORD_BYTES: usize = 1990;
const NTFY_BYTES: usize = 4000;
const SLACK_BYTES: usize = 12_000;

pub struct Notification {
    plain: String,
    markdown: String,
    /// The JSON that a notification program receives along with the text.
    data: Value,
}

impl Notification {
    pub fn about(item: &Item, config: &Config) -> Self {
        let scrubber = Scrubber::new(config);
        let item = &Item {
            title: scrubber.clean(&item.title),
            detail: scrubber.clean(&item.detail),
            ..item.clone()
        };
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

    pub fn digest(markdown: &str, config: &Config) -> Self {
        // Scrub the plain text, because Markdown escapes would hide a secret from the scrubber.
        let unscrubbed = plain_text(markdown);
        let plain = Scrubber::new(config).clean(&unscrubbed);
        let markdown = if plain == unscrubbed {
            markdown.to_owned()
        } else {
            plain
                .lines()
                .map(|line| markdown_line(line, usize::MAX) + "\n")
                .collect()
        };
        Self {
            plain,
            data: json!({ "kind": "digest", "text": markdown }),
            markdown,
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

    pub async fn send(&self, channel: &Channel, resources: &Resources) -> Result<()> {
        let sent = match channel {
            // Without the two headers below, ntfy would show the raw JSON.
            Channel::Webhook(name) => {
                let post = |client: reqwest::Client, url| {
                    client
                        .post(url)
                        .header("X-Template", "yes")
                        .header("X-Message", "{{.message}}")
                        .json(&self.webhook_body())
                };
                request(name, "webhook_url_env", &resources.store, post)
                    .await
                    .map(drop)
            }
            Channel::Program(argv) => self.send_to_program(argv, &resources.config).await,
        };
        sent.with_context(|| format!("cannot notify through {}", channel.name()))
    }

    async fn send_to_program(&self, argv: &[String], config: &Config) -> Result<()> {
        let mut input = self.data.clone();
        if input["text"].is_null() {
            input["text"] = json!(self.plain);
        }
        let line = format!("{input}\n");
        let helper = Helper {
            spec: Spec::new(argv.to_vec(), config.folder(), TIME_LIMIT),
            environment: &Environment::new(config),
            input: line.as_bytes(),
            merges_streams: true,
            kept_output_bytes: 0,
        };
        let answer = helper
            .run(&WaitContext::default(), &mut std::io::sink())
            .await?;
        ensure!(answer.status == ExitStatus::Code(0), "it {}", answer.status);
        Ok(())
    }
}

/// Strips the Markdown syntax, for services that do not render it.
fn plain_text(markdown: &str) -> String {
    let mut plain = String::new();
    for event in Parser::new(markdown) {
        match event {
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
                plain += &text
            }
            Event::Start(Tag::Item) => plain += "- ",
            Event::Start(Tag::List(_)) if !plain.ends_with('\n') => plain += "\n",
            Event::SoftBreak | Event::HardBreak | Event::End(TagEnd::Item | TagEnd::List(_)) => {
                plain += "\n"
            }
            Event::End(TagEnd::Paragraph | TagEnd::Heading(_)) => plain += "\n\n",
            _ => {}
        }
    }
    plain.trim_end().to_owned()
}

pub async fn ping(name: &str, store: &Store) -> Result<()> {
    let pinged = async {
        let mut response = request(name, "heartbeat_url_env", store, |client, url| {
            client.get(url)
        })
        .await?;
        let start = response.chunk().await.ok().flatten().unwrap_or_default();
        // That is how healthchecks.io answers for a check that does not exist.
        ensure!(
            !start.starts_with(b"OK (not found)"),
            "it answered `OK (not found)`, so no check is armed; correct the URL in {name}"
        );
        Ok(())
    };
    pinged.await.context("cannot ping the heartbeat URL")
}

/// The URL in the secret called `name`.
pub fn url(name: &str, key: &str) -> Result<url::Url> {
    let url = url::Url::parse(&secrets::require(name, key)?)
        .ok()
        .filter(|url| url.scheme().starts_with("http"));
    url.with_context(|| format!("{name} (`{key}`) does not hold an http or https URL; correct it"))
}

/// Sends a request to the URL in the secret `name`. A `Retry-After` is saved in the store, so that
/// every command obeys it.
async fn request(
    name: &str,
    key: &str,
    store: &Store,
    build: impl FnOnce(reqwest::Client, url::Url) -> reqwest::RequestBuilder,
) -> Result<reqwest::Response> {
    let url = url(name, key)?;
    let memo = store.own(&format!("pause of {name}"));
    if let Some(end) = store.memo::<Timestamp>(&memo).await {
        let wait = time_until(end, Timestamp::now());
        ensure!(
            wait.is_zero() || wait > http::MAX_RETRY_AFTER,
            "it asks for no requests until {end:.0}"
        );
    }
    let sent = build(http::client(&url, TIME_LIMIT)?, url).send().await;
    let response = sent.map_err(|error| anyhow!(http::cause(error)))?;
    if let Some(wait) = http::retry_after(response.headers()) {
        store.save_memo(&memo, &(Timestamp::now() + wait)).await;
    }
    ensure!(
        response.status().is_success(),
        "it answered {}",
        response.status()
    );
    Ok(response)
}
