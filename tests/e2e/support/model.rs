//! A scripted Messages API, and a world in which the real CLI talks to it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

use super::World;
use super::account::{self, Account, api_error};
use super::gateway::Gateway;
use super::http::{self, Request, Response};
use super::messages::{CLI_SWITCHES, calling, is_turn, saying};

pub use super::account::LOGIN;

pub const STORED_LOGIN: &str = ".claude/.credentials.json";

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

#[derive(Clone, Default)]
pub struct Model {
    turns: Arc<Mutex<VecDeque<Turn>>>,
    account: Arc<Mutex<Account>>,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Model {
    /// Each request of the agent loop takes the next turn, and the last one repeats.
    pub fn start(turns: impl Into<VecDeque<Turn>>) -> Self {
        Self {
            turns: Arc::new(Mutex::new(turns.into())),
            ..Self::default()
        }
    }

    /// Serves it with no TLS too, and returns that base URL.
    pub fn url(&self) -> String {
        let model = self.clone();
        http::serve(move |request| model.answer(request))
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock().unwrap()
    }

    pub fn answer(&self, request: Request) -> Option<Response> {
        self.requests.lock().unwrap().push(request.clone());
        let connector_delay = self.account().connector_delay;
        let path = request.path.split('?').next()?;
        match (&*request.method, path, connector_delay) {
            ("POST", "/v1/oauth/token", _) => Some(self.account().refresh(&request)),
            ("POST", "/v1/messages" | "/v1/messages/count_tokens", _) => {
                self.ask_the_model(&request)
            }
            ("GET", "/v1/mcp_servers", Some(delay)) => {
                std::thread::sleep(delay);
                Some(account::connectors())
            }
            ("POST", "/v1/mcp/mcpsrv_docs", _) => Some(account::connector(&request.body)),
            _ => Some(Response::json(404, &json!({}))),
        }
    }

    fn ask_the_model(&self, request: &Request) -> Option<Response> {
        if let Some(refusal) = self.account().refusal_of(request) {
            return Some(refusal);
        }
        let mut turns = self.turns.lock().unwrap();
        let turn = match (is_turn(request), turns.len()) {
            (false, _) => say("side answer"),
            (true, 1) => turns[0].clone(),
            (true, _) => turns.pop_front()?,
        };
        drop(turns);
        Some(reply(&turn, request))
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
            if request.path.starts_with("/v1/messages") {
                assert!(request.headers["authorization"].starts_with(&format!("Bearer {LOGIN}")));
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
            api_error(*status, kind, "Scripted.")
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

/// The config keys that the real CLI needs here, and then `keys`.
pub fn with_cli_keys(keys: &str) -> String {
    let task = if keys.contains("task:") {
        ""
    } else {
        "task: { model: opus, allowed_tools: [Bash] }\n"
    };
    // In the config, since a sandbox lets few of the worker's own variables in.
    format!("env: {}\n{task}{keys}", json!(BTreeMap::from(CLI_SWITCHES)))
}

/// Whether this is the pass in which each test of the real CLI has the sandbox on.
pub fn is_all_in_the_sandbox() -> bool {
    std::env::var_os("TEST_SANDBOX").is_some()
}

impl World {
    /// A world whose `claude` is the real CLI, with a stored login and `model` behind TLS.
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
        world.write(STORED_LOGIN, model.account().stored_login(None));
        Gateway::in_front_of(model, &mut world);
        CLI_SWITCHES
            .iter()
            .for_each(|(name, value)| world.set(name, value));
        if is_all_in_the_sandbox() {
            world.sandbox = Some(format!("enabled: true, read: [{}]", json!(claude)));
        }
        world.configure(&with_cli_keys(keys));
        world
    }

    /// As [`Self::real`], with the sandbox on in either pass and these further keys of it.
    pub fn real_in_the_sandbox(model: &Model, sandbox: &str, keys: &str) -> Self {
        let mut world = Self::real(model, "").with_git();
        world.sandbox = Some(format!("enabled: true, {sandbox}"));
        world.configure(&with_cli_keys(keys));
        world
    }

    /// Makes `claude` a script of these lines, which finds the real CLI as `real-claude`.
    pub fn wrap_claude(&self, lines: &str) {
        std::fs::rename(self.path("bin/claude"), self.path("bin/real-claude")).unwrap();
        self.program("bin/claude", lines);
    }
}
