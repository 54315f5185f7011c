//! The keeper's side of a sandbox: bubblewrap's command line, and the talk with what it starts.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, Signal};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_setfd};
use serde_json::{Value, json};
use tokio::io::Interest;
use tokio::net::UnixDatagram;

use super::enter::{self, READY};
use super::mounts::{Content, Mount, arrange};
use super::placeholder::Placeholder;
use super::proxy::{Onward, Proxy};
use super::{Enclosure, PROXY_PORT, Report, trial};
use crate::files::read_json;
use crate::process::child::ExitStatus;
use crate::process::descriptors;
use crate::process::environment::{Environment, ONWARD_PREFIX};
use crate::process::own_path;

const ISOLATION: &str =
    "--unshare-all --unshare-user --cap-drop ALL --die-with-parent --proc /proc --dev /dev";

/// One sandbox, from before its start until it has been reported on.
pub struct Launch {
    channel: UnixDatagram,
    proxy: Option<Rc<Proxy>>,
    came_up: Cell<bool>,
    /// Why the child could not be started, in a sandbox that came up.
    failure: RefCell<Option<String>>,
    /// What bubblewrap inherits.
    inherited: Vec<OwnedFd>,
    placeholders: Vec<Placeholder>,
}

impl Launch {
    /// The command that runs `argv` inside. This process must start no other child while the launch
    /// lasts, since that would inherit what is meant for bubblewrap.
    pub fn prepare(
        enclosure: &Enclosure,
        argv: &[String],
        cwd: &Path,
        environment: &Environment,
    ) -> Result<(Self, Command)> {
        let (channel, inner_end) = std::os::unix::net::UnixDatagram::pair()?;
        channel.set_nonblocking(true)?;
        let proxy = enclosure
            .network
            .clone()
            .map(|network| Proxy::new(network, Onward::of(environment)));
        let mut launch = Self {
            channel: UnixDatagram::from_std(channel)?,
            proxy,
            came_up: Cell::new(false),
            failure: RefCell::default(),
            inherited: Vec::new(),
            placeholders: Vec::new(),
        };

        let mut command =
            Command::new(trial::find_bubblewrap(environment).map_err(anyhow::Error::msg)?);
        command.args(ISOLATION.split(' '));
        let mounts = arrange(&enclosure.mounts);
        for mount in &mounts {
            launch.mount(mount, &mut command)?;
        }
        for mount in mounts
            .iter()
            .filter(|mount| mount.content == Content::HiddenFolder)
        {
            command.arg("--remount-ro").arg(&mount.at);
        }
        command.args(["--remount-ro", "/", "--chdir"]).arg(cwd);
        command.arg("--").arg(own_path()?).arg(enter::VERB);
        command
            .arg(launch.pass(inner_end.into())?)
            .arg(ports(enclosure))
            .args(argv);

        // bubblewrap is the first process inside, so its variables can be read there.
        let variables = environment.variables().iter();
        let own = variables.filter(|(name, _)| !name.to_string_lossy().starts_with(ONWARD_PREFIX));
        command.env_clear().envs(own);
        block_stops(&mut command);
        Ok((launch, command))
    }

    fn mount(&mut self, Mount { at, content }: &Mount, command: &mut Command) -> Result<()> {
        match content {
            Content::Readable => command.arg("--ro-bind").arg(at),
            Content::Writable => command.arg("--bind").arg(at),
            Content::ReadableFrom(from) => command.arg("--ro-bind").arg(from),
            Content::WritableFrom(from) => command.arg("--bind").arg(from),
            Content::Temporary | Content::HiddenFolder => command.arg("--tmpfs"),
            Content::HiddenFile => command.args(["--ro-bind", "/dev/null"]),
            Content::Link(target) => command.arg("--symlink").arg(target),
            Content::Reserved(text) => {
                self.placeholders.extend(Placeholder::at(at, text)?);
                command.arg("--ro-bind").arg(at)
            }
            Content::Excerpt { from, keys } => {
                command.arg("--file").arg(self.pass(excerpt(from, keys)?)?)
            }
        };
        command.arg(at);
        Ok(())
    }

    /// Leaves it open for bubblewrap, and returns its number.
    fn pass(&mut self, descriptor: OwnedFd) -> Result<String> {
        fcntl_setfd(&descriptor, FdFlags::empty())?;
        let number = descriptor.as_raw_fd().to_string();
        self.inherited.push(descriptor);
        Ok(number)
    }

    /// Awaits `child_ended`, and is the child's proxy meanwhile.
    pub async fn serve<T>(&self, child_ended: impl Future<Output = T>) -> T {
        tokio::select! {
            biased;
            ending = child_ended => ending,
            never = self.start_proxy() => match never {},
        }
    }

    async fn start_proxy(&self) -> Infallible {
        let listeners = self
            .channel
            .async_io(Interest::READABLE, || self.receive())
            .await;
        if let Some(proxy) = &self.proxy {
            for listener in listeners.unwrap_or_default() {
                tokio::task::spawn_local(proxy.clone().serve(listener));
            }
        }
        std::future::pending().await
    }

    /// Takes in one message, and returns the listeners that came with it.
    fn receive(&self) -> io::Result<Vec<TcpListener>> {
        let mut text = [0; 1024];
        let (count, listeners) = descriptors::receive(&self.channel, &mut text)?;
        match &text[..count] {
            READY => self.came_up.set(true),
            failure => {
                *self.failure.borrow_mut() = Some(String::from_utf8_lossy(failure).into_owned())
            }
        }
        Ok(listeners.into_iter().map(TcpListener::from).collect())
    }

    /// Once nothing of the child is left. `status` and `stderr` are bubblewrap's, and the status
    /// that is returned is the child's.
    pub fn conclude(self, status: ExitStatus, stderr: &str) -> (ExitStatus, Report) {
        while self.receive().is_ok() {}
        let status = match (self.failure.take(), status) {
            (Some(failure), _) => ExitStatus::NotSpawned(failure),
            (None, ExitStatus::Code(_)) if !self.came_up.get() => {
                ExitStatus::NotSpawned(trial::explain(stderr))
            }
            (None, status) => status,
        };
        let report = Report {
            came_up: self.came_up.get(),
            traffic: self
                .proxy
                .as_ref()
                .map(|proxy| proxy.traffic())
                .unwrap_or_default(),
        };
        (status, report)
    }
}

fn ports(enclosure: &Enclosure) -> String {
    let Some(network) = &enclosure.network else {
        return String::new();
    };
    let mut ports = network.forwarded_ports();
    ports.insert(PROXY_PORT);
    ports.iter().map(|port| format!("{port},")).collect()
}

/// In memory, since it may hold secrets.
fn excerpt(from: &Path, keys: &[Vec<String>]) -> Result<OwnedFd> {
    // The CLI too starts afresh if its file is damaged.
    let whole: Value = read_json(from).ok().flatten().unwrap_or_default();
    let mut kept = json!({});
    for path in keys {
        if let Some(value) = path.iter().try_fold(&whole, |value, key| value.get(key)) {
            *path.iter().fold(&mut kept, |place, key| &mut place[key]) = value.clone();
        }
    }
    let mut file = File::from(
        memfd_create("excerpt", MemfdFlags::CLOEXEC).context("cannot make a file in memory")?,
    );
    file.write_all(kept.to_string().as_bytes())?;
    file.rewind()?;
    Ok(file.into())
}

/// If bubblewrap died of a request to stop, the CLI would be killed before it reported its cost.
#[expect(unsafe_code, reason = "the mask must be set between fork and exec")]
fn block_stops(command: &mut Command) {
    let stops = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    // SAFETY: the closure makes one async-signal-safe system call and allocates nothing.
    unsafe {
        command.pre_exec(move || Ok(stops.thread_block()?));
    }
}
