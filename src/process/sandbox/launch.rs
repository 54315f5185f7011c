//! The keeper's side of a sandbox: it builds bubblewrap's command line and talks to the process inside.

#![expect(clippy::disallowed_methods, reason = "the keeper starts bubblewrap")]

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::sysinfo::sysinfo;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use serde_json::{Value, json};
use tokio::io::Interest;
use tokio::net::UnixDatagram;

use super::enter::{self, READY};
use super::mounts::{Content, Mount, arrange};
use super::placeholder::Placeholder;
use super::proxy::{Onward, Proxy};
use super::{PROXY_PORT, SandboxReport, SandboxSpec, login, trial};
use crate::files::read_json;
use crate::process::child::ExitStatus;
use crate::process::descriptors;
use crate::process::environment::{Environment, UPSTREAM_PROXY_PREFIX};
use crate::process::own_path;
use crate::process::redact::Redactor;

const ISOLATION: &str =
    "--unshare-all --unshare-user --cap-drop ALL --die-with-parent --proc /proc --dev /dev";
/// Each writable tmpfs is limited to the machine's RAM divided by this number.
const TMPFS_RAM_DIVISOR: u64 = 8;

/// One sandbox, from its setup to its final report.
pub struct Launch {
    channel: UnixDatagram,
    proxy: Option<Rc<Proxy>>,
    /// The path of the owner's login file, and the copy that the child starts with.
    login: Option<(PathBuf, Value)>,
    came_up: Cell<bool>,
    /// Why the child could not be started, in a sandbox that came up.
    failure: RefCell<Option<String>>,
    /// The descriptors that bubblewrap inherits.
    inherited: Vec<OwnedFd>,
    placeholders: Vec<Placeholder>,
}

impl Launch {
    /// Builds the command that runs `argv` in the sandbox. This process must start no other child while the `Launch`
    /// lives, since that child would inherit the descriptors meant for bubblewrap.
    pub fn prepare(
        sandbox_spec: &SandboxSpec,
        argv: &[String],
        cwd: &Path,
        environment: &Environment,
    ) -> Result<(Self, Command)> {
        let (channel, inner_end) = std::os::unix::net::UnixDatagram::pair()?;
        channel.set_nonblocking(true)?;
        let proxy = sandbox_spec
            .network
            .clone()
            .map(|network| Proxy::new(network, Onward::of(environment)));
        let mut launch = Self {
            channel: UnixDatagram::from_std(channel)?,
            proxy,
            login: None,
            came_up: Cell::new(false),
            failure: RefCell::default(),
            inherited: Vec::new(),
            placeholders: Vec::new(),
        };

        let mut command =
            Command::new(trial::find_bubblewrap(environment).map_err(anyhow::Error::msg)?);
        command.args(ISOLATION.split(' '));
        let mut mounts = arrange(&sandbox_spec.mounts);
        mounts.push(Mount {
            at: "/dev/shm".into(),
            content: Content::Temporary,
        });
        for mount in &mounts {
            launch.mount(mount, &mut command)?;
        }
        for mount in mounts
            .iter()
            .filter(|mount| mount.content == Content::HiddenFolder)
        {
            command.arg("--remount-ro").arg(&mount.at);
        }
        command.args(["--remount-ro", "/dev", "--remount-ro", "/"]);
        command.arg("--chdir").arg(cwd);
        command.arg("--").arg(own_path()?).arg(enter::VERB);
        command
            .arg(launch.pass(inner_end.into())?)
            .arg(ports(sandbox_spec))
            .args(argv);

        // bubblewrap is the sandbox's first process, so the child can read its environment.
        let variables = environment.variables().iter();
        let own = variables
            .filter(|(name, _)| !name.to_string_lossy().starts_with(UPSTREAM_PROXY_PREFIX));
        command.env_clear().envs(own);
        block_stop_signals(&mut command);
        Ok((launch, command))
    }

    fn mount(&mut self, Mount { at, content }: &Mount, command: &mut Command) -> Result<()> {
        match content {
            Content::Readable => command.arg("--ro-bind").arg(at),
            Content::Writable => command.arg("--bind").arg(at),
            Content::ReadableFrom(from) => command.arg("--ro-bind").arg(from),
            Content::WritableFrom(from) => command.arg("--bind").arg(from),
            Content::Temporary => {
                let bytes = sysinfo()?.ram_total() / TMPFS_RAM_DIVISOR;
                command.args(["--size", &bytes.to_string(), "--tmpfs"])
            }
            Content::HiddenFolder => command.arg("--tmpfs"),
            Content::HiddenFile => command.args(["--ro-bind", "/dev/null"]),
            Content::Link(target) => command.arg("--symlink").arg(target),
            Content::Reserved(text) => {
                self.placeholders.extend(Placeholder::at(at, text)?);
                command.arg("--ro-bind").arg(at)
            }
            Content::Text(text) => command.arg("--ro-bind-data").arg(self.pass_text(text)?),
            Content::Login(file) => {
                let copy = login::read(file).unwrap_or_else(|| json!({}));
                let number = self.pass_text(&copy.to_string())?;
                self.login = Some((file.clone(), copy));
                command.args(["--perms", "0600", "--file", &number])
            }
            Content::Excerpt { from, keys } => {
                let number = self.pass_text(&excerpt(from, keys).to_string())?;
                command.arg("--file").arg(number)
            }
        };
        command.arg(at);
        Ok(())
    }

    /// Lets bubblewrap inherit `descriptor`, and returns its number.
    fn pass(&mut self, descriptor: OwnedFd) -> Result<String> {
        fcntl_setfd(&descriptor, FdFlags::empty())?;
        let number = descriptor.as_raw_fd().to_string();
        self.inherited.push(descriptor);
        Ok(number)
    }

    /// Like [`Self::pass`], for `text`. The text may hold secrets, so it goes into an in-memory file.
    fn pass_text(&mut self, text: &str) -> Result<String> {
        let descriptor = memfd_create("text", MemfdFlags::CLOEXEC);
        let mut file = File::from(descriptor.context("cannot make a file in memory")?);
        file.write_all(text.as_bytes())?;
        file.rewind()?;
        self.pass(file.into())
    }

    /// Awaits `child_ended`. Meanwhile it serves the child's proxy, keeps the child's copy of the login up to date, and
    /// adds the login's tokens to `redactor`.
    pub async fn serve<T>(&self, child_ended: impl Future<Output = T>, redactor: &Redactor) -> T {
        if let Some((_, copy)) = &self.login {
            redactor.add(login::access_tokens(copy));
        }
        tokio::select! {
            biased;
            ending = child_ended => ending,
            never = self.attend(redactor) => match never {},
        }
    }

    async fn attend(&self, redactor: &Redactor) -> Infallible {
        let received = self.channel.async_io(Interest::READABLE, || self.receive());
        let mut descriptors = received.await.unwrap_or_default().into_iter();
        let claude_folder = descriptors.next();
        if let Some(proxy) = &self.proxy {
            for listener in descriptors {
                tokio::task::spawn_local(proxy.clone().serve(listener.into()));
            }
        }
        match self.login.clone().zip(claude_folder) {
            Some(((file, copy), folder)) => login::follow(&file, copy, &folder, redactor).await,
            None => std::future::pending().await,
        }
    }

    /// Reads one message, and returns the descriptors that came with it.
    fn receive(&self) -> io::Result<Vec<OwnedFd>> {
        let mut text = [0; 1024];
        let (count, descriptors) = descriptors::receive(&self.channel, &mut text)?;
        match &text[..count] {
            READY => self.came_up.set(true),
            failure => {
                *self.failure.borrow_mut() = Some(String::from_utf8_lossy(failure).into_owned())
            }
        }
        Ok(descriptors)
    }

    /// Call this once the child and all its descendants are gone. Takes bubblewrap's `status` and `stderr`, and returns
    /// the child's status with the sandbox's report.
    pub fn conclude(self, status: ExitStatus, stderr: &str) -> (ExitStatus, SandboxReport) {
        while self.receive().is_ok() {}
        let status = match (self.failure.take(), status) {
            (Some(failure), _) => ExitStatus::NotSpawned(failure),
            (None, ExitStatus::Code(_)) if !self.came_up.get() => {
                ExitStatus::NotSpawned(trial::explain(stderr))
            }
            (None, status) => status,
        };
        let report = SandboxReport {
            came_up: self.came_up.get(),
            lacked_a_registry: self
                .proxy
                .iter()
                .any(|proxy| proxy.has_refused_a_registry()),
            traffic: self
                .proxy
                .as_ref()
                .map(|proxy| proxy.traffic())
                .unwrap_or_default(),
        };
        (status, report)
    }
}

fn ports(sandbox_spec: &SandboxSpec) -> String {
    let Some(network) = &sandbox_spec.network else {
        return String::new();
    };
    let mut ports = network.forwarded_ports();
    ports.extend(&network.watched_ports);
    ports.insert(PROXY_PORT);
    ports.iter().map(|port| format!("{port},")).collect()
}

fn excerpt(from: &Path, keys: &[Vec<String>]) -> Value {
    // A damaged file counts as empty, as it does for the CLI.
    let whole: Value = read_json(from).ok().flatten().unwrap_or_default();
    let mut kept = json!({});
    for path in keys {
        if let Some(value) = path.iter().try_fold(&whole, |value, key| value.get(key)) {
            *path.iter().fold(&mut kept, |place, key| &mut place[key]) = value.clone();
        }
    }
    kept
}

/// Blocks SIGINT and SIGTERM in bubblewrap. If one killed it, the CLI would die before reporting its cost.
#[expect(unsafe_code, reason = "the mask must be set between fork and exec")]
fn block_stop_signals(command: &mut Command) {
    let stops = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
    unsafe {
        command.pre_exec(move || Ok(stops.thread_block()?));
    }
}
