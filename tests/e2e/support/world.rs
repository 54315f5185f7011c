//! A throwaway home with a config, a checkout called `api`, and a fake `claude`.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{BINARY, PROJECT, Ran, Running, STORE, is_on_postgres, run, shared_server, wait_until};

pub const CONFIG: &str = ".config/agent-worker/config.yaml";
pub const STATE: &str = ".local/state/agent-worker";

pub struct World {
    home: tempfile::TempDir,
    /// The worker's whole environment.
    pub env: BTreeMap<String, String>,
    /// The keys of `acme`'s `sandbox` in each config that is written from now on.
    pub sandbox: Option<String>,
}

/// One call of the fake `claude`.
pub struct Call {
    pub argv: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
    pub prompt: String,
}

impl Call {
    /// The argument after `flag`.
    pub fn value_of(&self, flag: &str) -> Option<&str> {
        self.argv
            .iter()
            .skip_while(|argument| *argument != flag)
            .nth(1)
            .map(String::as_str)
    }
}

impl World {
    /// With one org, `acme`, and a `claude` that journals and succeeds.
    pub fn new() -> Self {
        let mut world = Self::empty();
        if is_on_postgres() {
            world.set(STORE, &shared_server().new_database());
        }
        world.configure("");
        world.folder("root/api");
        world.claude("journal; result");
        world
    }

    pub fn empty() -> Self {
        // The space and the quote make every test one of quoting too.
        let home = tempfile::Builder::new()
            .prefix("it's home ")
            .tempdir()
            .unwrap();
        let path = format!("{}/bin:/usr/bin:/bin", home.path().display());
        let env = [
            ("HOME", home.path().to_str().unwrap()),
            ("PATH", &path),
            ("TZ", "UTC"),
            ("LANG", "C.UTF-8"),
        ];
        let world = Self {
            env: env
                .map(|(name, value)| (name.to_owned(), value.to_owned()))
                .into(),
            home,
            sandbox: None,
        };
        symlink(BINARY, world.folder("bin").join("agent-worker")).unwrap();
        world
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.to_owned(), value.to_owned());
    }

    /// Writes the config: these keys, a root, and the org `acme` unless they list orgs. Tasks of
    /// `acme` run in place and with no sandbox, where a test can see their files, unless the keys say otherwise.
    pub fn configure(&self, keys: &str) {
        let mut keys = keys.to_owned();
        if !keys.contains("orgs:") {
            keys = format!("orgs: [acme]\n{keys}");
        }
        if !keys.contains("isolation") {
            keys = keys.replace("orgs: [acme", "orgs: [{ name: acme, }");
            keys = keys.replace("name: acme,", "name: acme, isolation: none,");
        }
        if let Some(url) = self.env.get(STORE).filter(|_| is_on_postgres()) {
            self.write("store-url", format!("{STORE}={url}"));
        }
        let store = if self.env.contains_key(STORE) {
            format!("store_url_env: {STORE}\n")
        } else {
            String::new()
        };
        let mut config = format!("constellation_root: ~/root\n{keys}\njobs_dir: ~/jobs\n{store}");
        if let Some(sandbox) = &self.sandbox {
            config = config.replace("orgs: [acme", "orgs: [{ name: acme, }");
            assert!(
                config.contains("name: acme,"),
                "no org can be given the sandbox"
            );
            config = config.replace(
                "name: acme,",
                &format!("name: acme, sandbox: {{ {sandbox} }},"),
            );
        } else if !keys.contains("sandbox") {
            config = with_no_sandbox(&config);
        }
        self.write(CONFIG, config);
    }

    /// Writes `jobs/NAME.yaml` in one step, as an editor would.
    pub fn job(&self, name: &str, keys: &str) {
        self.write("jobs/.draft", format!("name: {name}\n{keys}\n"));
        fs::rename(
            self.path("jobs/.draft"),
            self.path(format!("jobs/{name}.yaml")),
        )
        .unwrap();
    }

    /// A command job that runs a line of shell.
    pub fn shell_job(&self, name: &str, schedule: &str, line: &str) {
        self.job(
            name,
            &format!(
                "kind: command\n{schedule}\nargv: [sh, -c, {}]",
                Value::from(line)
            ),
        );
    }

    /// Starts `run`, and waits until it is ready.
    pub fn daemon(&self) -> Running {
        let daemon = self.start("run");
        daemon.wait_for("ready, with");
        daemon
    }

    #[track_caller]
    pub fn wait_for_stage(&self, id: &str, stage: &str) {
        wait_until(&format!("task {id} is {stage}"), || self.stage(id) == stage);
    }

    #[track_caller]
    pub fn wait_for_file(&self, path: &str) {
        wait_until(&format!("{path} exists"), || self.path(path).exists());
    }

    /// The lines of a file that scripts append to.
    pub fn lines(&self, path: &str) -> Vec<String> {
        fs::read_to_string(self.path(path))
            .unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// Makes `claude` a script of these lines, which may use the verbs of `fake-claude.sh`.
    pub fn claude(&self, lines: &str) {
        self.program(
            "bin/claude",
            &format!("{}\n{lines}", include_str!("fake-claude.sh")),
        );
    }

    pub fn program(&self, path: &str, lines: &str) {
        let shebang = if lines.starts_with("#!") {
            ""
        } else {
            "#!/usr/bin/env bash\n"
        };
        fs::remove_file(self.path(path)).ok();
        self.write(path, format!("{shebang}{lines}\n"));
        fs::set_permissions(self.path(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.home.path().join(path).components().collect()
    }

    pub fn state(&self, path: &str) -> PathBuf {
        self.path(STATE).join(path)
    }

    pub fn folder(&self, path: &str) -> PathBuf {
        fs::create_dir_all(self.path(path)).unwrap();
        self.path(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    /// Waits until a script has written a pid to `path`.
    pub fn pid_in(&self, path: &str) -> i32 {
        let pid = || {
            fs::read_to_string(self.path(path))
                .ok()?
                .trim()
                .parse()
                .ok()
        };
        wait_until(&format!("{path} holds a pid"), || pid().is_some());
        pid().unwrap()
    }

    pub fn other_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(&self.env)
            .current_dir(self.home.path());
        command
    }

    /// One of the scripts in `tests/node`.
    pub fn node(&self, script: &str) -> Command {
        let mut node = self
            .other_command(std::env::var("TEST_NODE").expect("run this through scripts/test.sh"));
        node.arg(format!("{PROJECT}/tests/node/{script}"));
        node
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.other_command(BINARY);
        command.args(arguments);
        command
    }

    /// Runs `agent-worker` with a line of arguments, split as a shell would.
    #[track_caller]
    pub fn run(&self, line: &str) -> Ran {
        self.start(line).finish()
    }

    pub fn start(&self, line: &str) -> Running {
        Running::start(self.command(&[]).args(shlex::split(line).unwrap()))
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.run(&format!("{line} --json")).ok().json()
    }

    /// Adds a Ready task in `api`, and returns its id.
    #[track_caller]
    pub fn ready(&self, title: &str) -> String {
        run(&mut self.command(&["task", "add", title, "--workplace", "api", "--ready"]))
            .ok()
            .stdout
            .trim()
            .to_owned()
    }

    #[track_caller]
    pub fn stage(&self, id: &str) -> String {
        self.json(&format!("task show {id}"))["status"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    pub fn runs(&self) -> Vec<Value> {
        self.json("runs").as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn only_run(&self) -> Value {
        only(self.runs())
    }

    pub fn entries(&self) -> Vec<Value> {
        self.json("journal list").as_array().unwrap().clone()
    }

    /// Starts a command, and waits until the fake `claude` has come to `hold`.
    pub fn start_and_hold(&self, line: &str) -> Running {
        let running = self.start(line);
        wait_until("it has come to `hold`", || {
            self.in_childs_home("held").exists()
        });
        running
    }

    pub fn let_go(&self) {
        fs::write(self.in_childs_home("go"), "").unwrap();
    }

    /// The sessions that the fake `claude` was asked for, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        let prompts = super::files_in(&self.path("calls"))
            .into_iter()
            .filter(|path| path.ends_with("prompt"));
        let call = |prompt: PathBuf| {
            let read = |name| self.read(prompt.with_file_name(name));
            Call {
                argv: read("argv").lines().map(str::to_owned).collect(),
                env: variables(&read("env")),
                cwd: read("cwd").trim_end().into(),
                prompt: read("prompt"),
            }
        };
        prompts
            .filter(|path| path.parent().unwrap().extension().is_none())
            .map(call)
            .collect()
    }

    pub fn probes(&self) -> usize {
        super::files_in(&self.path("calls"))
            .iter()
            .filter(|path| path.ends_with("probe"))
            .count()
    }

    /// The reasons of the holds in `status`.
    pub fn holds(&self) -> Vec<String> {
        self.json("status")["holds"]
            .as_array()
            .unwrap()
            .iter()
            .map(|hold| text(&hold["reason"]).to_owned())
            .collect()
    }

    /// Kills a run's keeper and all below it at once, as a power cut would.
    pub fn kill_everything(&self, worker: Running) {
        let run = self.json("status")["current"]["id"].clone();
        drop(worker);
        let is_its = |process: &procfs::process::Process| {
            process
                .environ()
                .is_ok_and(|variables| variables.values().any(|value| value == text(&run)))
        };
        for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
            let all = procfs::process::all_processes().unwrap().flatten();
            let processes: Vec<_> = all.filter(is_its).collect();
            // The keeper dies last, or the kernel would wake its stopped child with a SIGHUP.
            for process in processes.into_iter().rev() {
                nix::sys::signal::kill(nix::unistd::Pid::from_raw(process.pid), signal).ok();
            }
        }
        wait_until("the keeper is gone", || {
            self.json("status")["current"].is_null()
        });
    }

    /// Everything in the state folder, as text.
    pub fn all_state(&self) -> String {
        let files = super::files_in(&self.path(STATE))
            .into_iter()
            .filter(|path| path.is_file() && !path.is_symlink());
        files
            .map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned())
            .collect()
    }
}

/// Turns it off for each entry of a list of `orgs` in brackets.
pub fn with_no_sandbox(config: &str) -> String {
    let split = config.split_once("orgs: [");
    let Some((before, list)) = split.filter(|(_, list)| !list.starts_with(']')) else {
        return config.to_owned();
    };
    let mut edited = format!("{before}orgs: [");
    let (mut start, mut depth) = (0, 0);
    for (at, c) in list.char_indices() {
        if depth == 0 && [',', ']'].contains(&c) {
            let entry = list[start..at].trim();
            let keys = entry
                .strip_prefix('{')
                .map_or(format!("name: {entry} }}"), str::to_owned);
            edited += &format!("{{ sandbox: {{ enabled: false }}, {keys}{c}");
            start = at + 1;
            if c == ']' {
                break;
            }
        }
        depth += i32::from(['{', '['].contains(&c)) - i32::from(['}', ']'].contains(&c));
    }
    edited + &list[start..]
}

/// Parses what `env` prints.
pub fn variables(text: &str) -> BTreeMap<String, String> {
    text.lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

#[track_caller]
pub fn only<T>(mut items: Vec<T>) -> T {
    assert_eq!(items.len(), 1, "expected exactly one");
    items.remove(0)
}

#[track_caller]
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
