//! The first program inside the sandbox. It sends its listening sockets to the keeper, then execs the child.

#![expect(
    clippy::disallowed_methods,
    reason = "the keeper's child replaces itself, inside its sandbox"
)]

use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, stdin};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail, ensure};
use nix::sys::signal::SigSet;
use nix::unistd::{Pid, setpgid};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::net::{SendFlags, send};

use super::{CLAUDE_FOLDER, links};
use crate::process::descriptors::{self, MAX_DESCRIPTORS};
use crate::process::foreground::take_the_terminal;

/// The hidden subcommand. Its arguments are the descriptor of a socket to the keeper, the ports to
/// listen on, and the child's command line.
pub const VERB: &str = "__enter";
/// The first message to the keeper. It carries the descriptors of the CLI's folder and of the listeners. Any later
/// message says why the child could not be started.
pub(super) const READY: &[u8] = b"ready";

/// Returns only if it fails.
pub fn run(arguments: &[OsString]) -> Result<()> {
    let [channel, ports, program, arguments @ ..] = arguments else {
        bail!("`{VERB}` is the worker's own, and lacks arguments");
    };
    let channel = channel.to_string_lossy().parse()?;
    #[expect(
        unsafe_code,
        reason = "an inherited descriptor is known only by its number"
    )]
    // SAFETY: the keeper left this descriptor open for this process, and nothing else here uses it.
    let channel = unsafe { OwnedFd::from_raw_fd(channel) };
    fcntl_setfd(&channel, FdFlags::CLOEXEC)?;

    links::make()?;
    send_listeners(&listen(&ports.to_string_lossy())?, &channel)?;
    if stdin().is_terminal() {
        // An interactive shell needs its own process group: the inherited one is outside the PID namespace.
        setpgid(Pid::this(), Pid::this())?;
        take_the_terminal();
    }
    // The keeper blocked SIGINT and SIGTERM so that they would not kill bubblewrap.
    SigSet::empty().thread_set_mask()?;
    let error = Command::new(program).args(arguments).exec();
    let failure = anyhow!(
        "{} in the sandbox: {error}; if it is outside, add its folder to `sandbox.read`",
        program.display()
    );
    send(&channel, failure.to_string().as_bytes(), SendFlags::empty())?;
    Err(failure)
}

fn listen(ports: &str) -> Result<Vec<TcpListener>> {
    let mut listeners = Vec::new();
    for port in ports.split_terminator(',') {
        let port: u16 = port.parse()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        listeners.push(listener.with_context(|| format!("cannot listen on port {port}"))?);
        // A kernel may lack IPv6.
        listeners.extend(TcpListener::bind((Ipv6Addr::LOCALHOST, port)));
    }
    Ok(listeners)
}

fn send_listeners(listeners: &[TcpListener], channel: &OwnedFd) -> Result<()> {
    // A trial sandbox has no folder for the CLI.
    let folder = File::open(CLAUDE_FOLDER).or_else(|_| File::open("/"))?;
    let mut descriptors = vec![folder.as_fd()];
    descriptors.extend(listeners.iter().map(AsFd::as_fd));
    ensure!(
        descriptors.len() <= MAX_DESCRIPTORS,
        "`sandbox.hosts` forwards too many ports; list 100 at most"
    );
    Ok(descriptors::send(channel, READY, &descriptors)?)
}
