//! A scripted Messages API, and a world in which the real CLI talks to it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::World;
use super::http::{self, Request, Response};
use super::messages::{CLI_SWITCHES, calling, is_turn, saying};

pub const LOGIN: &str = "made-up-login-token";

/// One reply. Each costs 1000 tokens in and 100 out, which the CLI prices at $0.006 for Opus.
#[derive(Clone)]
pub enum Turn {
    Say(String),
    Call(String, Value),
    Fail(u16),
    /// With these of the subscription's headers, less their `anthropic-ratelimit-unified-`.
    Metered(Box<Turn>, Vec<(&'static str, String)>),
    /// Reports so many input tokens that the CLI compacts the conversation after it.
    FillsTheContext(Box<Turn>),
    /// Calls `Read` on the first attachment that the prompt names.
    ReadsAttachment,
    Silence,
}

/// `turn`, with the headers of a five-hour window that is `used` and resets after `seconds`.
pub fn metered(turn: Turn, used: f64, seconds: i64, overage: &str) -> Turn {
    let (reset, status) = (
        (jiff::Timestamp::now().as_second() + seconds).to_string(),
        if used < 1.0 { "allowed" } else { "rejected" },
    );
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
        let (turns, requests) = (
            Mutex::new(turns.into()),
            Arc::<Mutex<Vec<Request>>>::default(),
        );
        let seen = requests.clone();
        let url = http::serve(move |request| {
            seen.lock().unwrap().push(request.clone());
            if request.method != "POST" || !request.path.starts_with("/v1/messages") {
                return Some(Response::json(404, &json!({})));
            }
            if request
                .headers
                .get("authorization")
                .is_some_and(|login| login.contains("expired"))
            {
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
        let task = if keys.contains("task:") {
            ""
        } else {
            "task: { model: opus, allowed_tools: [Bash] }\n"
        };
        // In the config, since a sandbox lets few of the worker's own variables in.
        let mut variables = json!({ "ANTHROPIC_BASE_URL": self.url });
        for (name, value) in CLI_SWITCHES {
            variables[name] = json!(value);
        }
        format!("env: {variables}\n{task}{keys}")
    }

    pub fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    /// The bodies of the agent loop's requests.
    pub fn turns(&self) -> Vec<Value> {
        self.requests()
            .into_iter()
            .filter(is_turn)
            .map(|request| request.body)
            .collect()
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

fn reply(turn: &Turn, request: &Request) -> Response {
    match turn {
        Turn::Fail(status) => {
            let kind = match status {
                401 => "authentication_error",
                429 => "rate_limit_error",
                _ => "api_error",
            };
            Response::json(
                *status,
                &json!({ "type": "error", "error": { "type": kind, "message": "Scripted." } }),
            )
        }
        Turn::Metered(turn, headers) => {
            let mut response = reply(turn, request);
            response.headers.extend(headers.iter().map(|(name, value)| {
                (format!("anthropic-ratelimit-unified-{name}"), value.clone())
            }));
            response
        }
        Turn::FillsTheContext(turn) => {
            let mut response = reply(turn, request);
            response.body = response
                .body
                .replace(r#""input_tokens":1000"#, r#""input_tokens":990000"#);
            response
        }
        Turn::Silence => loop {
            std::thread::park();
        },
        Turn::ReadsAttachment => {
            let messages = request.body["messages"].to_string();
            let (_, rest) = messages.split_once(r"Read them first:\n- ").unwrap();
            let (path, _) = rest.split_once(r"\n").unwrap();
            calling("Read", &json!({ "file_path": path }), request)
        }
        Turn::Say(text) => saying(text, request),
        Turn::Call(name, input) => calling(name, input, request),
    }
}

/// Whether this is the pass in which each test of the real CLI has the sandbox on.
pub fn is_all_in_the_sandbox() -> bool {
    std::env::var_os("TEST_SANDBOX").is_some()
}

impl World {
    /// A world whose `claude` is the real CLI, with a made-up login and `model` as its API.
    /// `keys` are further config keys; without a `task:` among them, sessions get Opus and Bash.
    pub fn real(model: &Model, keys: &str) -> Self {
        let isolated = std::env::var_os("TEST_ISOLATED").is_some();
        let claude = std::env::var("TEST_CLAUDE")
            .ok()
            .filter(|_| isolated)
            .expect("run this test through scripts/test.sh");
        let mut world = Self::new();
        std::fs::remove_file(world.path("bin/claude")).unwrap();
        std::os::unix::fs::symlink(&claude, world.path("bin/claude")).unwrap();
        world.set("CLAUDE_CODE_OAUTH_TOKEN", LOGIN);
        CLI_SWITCHES
            .iter()
            .for_each(|(name, value)| world.set(name, value));
        if is_all_in_the_sandbox() {
            world.sandbox = Some(format!("enabled: true, read: [{}]", json!(claude)));
        }
        world.configure(&model.keys(keys));
        world
    }

    /// Makes `claude` a script of these lines, which finds the real CLI as `real-claude`.
    pub fn wrap_claude(&self, lines: &str) {
        std::fs::rename(self.path("bin/claude"), self.path("bin/real-claude")).unwrap();
        self.program("bin/claude", lines);
    }
}
