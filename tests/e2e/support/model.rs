//! A scripted Messages API, and a world in which the real CLI talks to it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::World;
use super::http::{self, Request, Response};

pub const LOGIN: &str = "made-up-login-token";

/// One reply. Each costs 1000 tokens in and 100 out, which the CLI prices at $0.006 for Opus.
#[derive(Clone)]
pub enum Turn {
    Say(String),
    Call(String, Value),
    Fail(u16),
    /// With these of the subscription's headers, less their `anthropic-ratelimit-unified-`.
    Metered(Box<Turn>, Vec<(&'static str, String)>),
    Silence,
}

/// `turn`, with the headers of a five-hour window that is `used` and resets after `seconds`.
pub fn metered(turn: Turn, used: f64, seconds: i64, overage: &str) -> Turn {
    let (reset, status) =
        ((jiff::Timestamp::now().as_second() + seconds).to_string(), if used < 1.0 { "allowed" } else { "rejected" });
    let headers = vec![
        ("status", status.into()),
        ("reset", reset.clone()),
        ("representative-claim", "five_hour".into()),
        ("5h-status", status.into()),
        ("5h-utilization", used.to_string()),
        ("5h-reset", reset),
        ("overage-status", overage.into()),
    ];
    Turn::Metered(Box::new(turn), headers)
}

pub fn say(text: &str) -> Turn {
    Turn::Say(text.to_owned())
}

pub fn call(tool: &str, input: Value) -> Turn {
    Turn::Call(tool.to_owned(), input)
}

pub fn bash(command: &str) -> Turn {
    call("Bash", json!({ "command": command }))
}

pub fn journal(summary: &str) -> Turn {
    call("mcp__worker__journal", json!({ "summary": summary }))
}

#[derive(Clone)]
pub struct Model {
    pub url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Model {
    /// Each request of the agent loop takes the next turn, and the last one repeats.
    pub fn start(turns: impl Into<VecDeque<Turn>>) -> Self {
        let (turns, requests) = (Mutex::new(turns.into()), Arc::<Mutex<Vec<Request>>>::default());
        let seen = requests.clone();
        let url = http::serve(move |request| {
            seen.lock().unwrap().push(request.clone());
            if request.method != "POST" || !request.path.starts_with("/v1/messages") {
                return Some(Response::json(404, &json!({})));
            }
            if request.headers.get("authorization").is_some_and(|login| login.contains("expired")) {
                return Some(reply(&Turn::Fail(401), &request));
            }
            let mut turns = turns.lock().unwrap();
            let turn = match (is_turn(&request), turns.len()) {
                (false, _) => say("side answer"),
                (true, 1) => turns[0].clone(),
                (true, _) => turns.pop_front()?,
            };
            drop(turns);
            Some(reply(&turn, &request))
        });
        Self { url, requests }
    }

    /// The config keys that lead the real CLI here, and then `keys`.
    pub fn keys(&self, keys: &str) -> String {
        let task = if keys.contains("task:") { "" } else { "task: { model: opus, allowed_tools: [Bash] }\n" };
        format!("env: {{ ANTHROPIC_BASE_URL: \"{}\" }}\n{task}{keys}", self.url)
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The bodies of the agent loop's requests.
    pub fn turns(&self) -> Vec<Value> {
        self.requests().into_iter().filter(is_turn).map(|request| request.body).collect()
    }

    #[track_caller]
    pub fn assert_only_the_login_was_sent(&self) {
        assert!(!self.turns().is_empty());
        for request in self.requests() {
            assert_eq!(request.headers.get("x-api-key"), None, "{}", request.path);
            if request.method == "POST" {
                assert_eq!(request.headers["authorization"], format!("Bearer {LOGIN}"));
            }
        }
    }
}

fn is_turn(request: &Request) -> bool {
    request.body["tools"].as_array().is_some_and(|tools| !tools.is_empty())
}

fn reply(turn: &Turn, request: &Request) -> Response {
    let id = uuid::Uuid::new_v4().simple();
    let (block, delta, stop_reason) = match turn {
        Turn::Fail(status) => {
            let kind = match status {
                401 => "authentication_error",
                429 => "rate_limit_error",
                _ => "api_error",
            };
            return Response::json(
                *status,
                &json!({ "type": "error", "error": { "type": kind, "message": "Scripted." } }),
            );
        }
        Turn::Metered(turn, headers) => {
            let mut response = reply(turn, request);
            response.headers.extend(
                headers.iter().map(|(name, value)| (format!("anthropic-ratelimit-unified-{name}"), value.clone())),
            );
            return response;
        }
        Turn::Silence => loop {
            std::thread::park();
        },
        Turn::Say(text) => {
            (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": text }), "end_turn")
        }
        Turn::Call(name, input) => (
            json!({ "type": "tool_use", "id": format!("toolu_{id}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
            "tool_use",
        ),
    };
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": request.body["model"],
        "content": [], "usage": { "input_tokens": 1000, "output_tokens": 1 },
    });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "output_tokens": 100 } }),
        json!({ "type": "message_stop" }),
    ];
    let body =
        events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", super::text(&event["type"]))).collect();
    Response { status: 200, headers: vec![("content-type".into(), "text/event-stream".into())], body }
}

impl World {
    /// A world whose `claude` is the real CLI, with a made-up login and `model` as its API.
    /// `keys` are further config keys; without a `task:` among them, sessions get Opus and Bash.
    pub fn real(model: &Model, keys: &str) -> Self {
        let isolated = std::env::var_os("TEST_ISOLATED").is_some();
        let claude =
            std::env::var("TEST_CLAUDE").ok().filter(|_| isolated).expect("run this test through scripts/test.sh");
        let mut world = Self::new();
        std::fs::remove_file(world.path("bin/claude")).unwrap();
        std::os::unix::fs::symlink(claude, world.path("bin/claude")).unwrap();
        world.set("CLAUDE_CODE_OAUTH_TOKEN", LOGIN);
        world.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        world.set("AWS_EC2_METADATA_DISABLED", "true");
        world.set("METADATA_SERVER_DETECTION", "none");
        world.set("CLAUDE_CODE_MAX_RETRIES", "0");
        world.set("SHELL", "/bin/bash");
        world.configure(&model.keys(keys));
        world
    }
}
