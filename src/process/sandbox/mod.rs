//! The sandbox: a child runs under bubblewrap, and reaches the network only through a proxy in its keeper.
//!
//! The worker puts a [`SandboxSpec`] in the child's spec. The keeper starts bubblewrap ([`launch`]), which starts this
//! program again ([`enter`]). That process creates the [`links`] in the sandbox's home, listens on the sandbox's
//! loopback, sends the listeners to the keeper's [`proxy`], and execs the child.

pub mod enter;
pub mod launch;
mod links;
pub mod login;
pub mod mount_plan;
pub mod mounts;
mod placeholder;
mod proxy;
pub mod tools;
pub mod trial;
pub mod written;

use std::path::Path;

use serde::{Deserialize, Serialize};

use self::mounts::{Content, Mount};
use super::child::Spec;
use super::environment::Environment;
use crate::model::network::Network;
use crate::model::traffic::Traffic;

/// The child's private home. The real home's path is reserved for what is mounted from it, such as toolchains: if those
/// mounts were inside a writable folder, a child could move them aside.
pub const HOME: &str = "/sandbox/home";
/// The CLI's own folder, which is new for each child.
pub const CLAUDE_FOLDER: &str = "/sandbox/home/.claude";
/// The proxy's port on the sandbox's loopback. It avoids the usual 3128, which a test's own server may want.
pub const PROXY_PORT: u16 = 31280;

/// All that a child can reach.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub mounts: Vec<Mount>,
    /// `None` means no network access at all.
    pub network: Option<Network>,
}

impl SandboxSpec {
    /// The path of the stored login, if the child gets a copy of one.
    pub fn login(&self) -> Option<&Path> {
        self.mounts.iter().find_map(|mount| match &mount.content {
            Content::Login(file) => Some(file.as_path()),
            _ => None,
        })
    }
}

/// What a keeper reports of its child's sandbox.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SandboxReport {
    /// Whether the sandbox started. If it did not, the child never ran.
    pub came_up: bool,
    pub traffic: Traffic,
    /// The proxy refused a registry that the owner's tools are configured to use.
    pub lacked_a_registry: bool,
}

/// What a child is started with: its environment and, if the sandbox is on, its [`SandboxSpec`].
#[derive(Clone)]
pub struct ChildSetup {
    pub environment: Environment,
    pub sandbox_spec: Option<SandboxSpec>,
}

impl ChildSetup {
    /// Makes every host folder that was mounted writable so far read-only. The private home stays writable.
    pub fn forbid_writing(&mut self) {
        let mounts = self
            .sandbox_spec
            .iter_mut()
            .flat_map(|sandbox_spec| &mut sandbox_spec.mounts);
        for mount in mounts.filter(|mount| mount.content == Content::Writable) {
            mount.content = Content::Readable;
        }
    }

    /// Whether `folder`, a real path, has a writable mount of its own.
    pub fn opens(&self, folder: &Path) -> bool {
        let mut mounts = self
            .sandbox_spec
            .iter()
            .flat_map(|sandbox_spec| &sandbox_spec.mounts);
        mounts.any(|mount| mount.content == Content::Writable && mount.at == folder)
    }

    pub fn none(environment: Environment) -> Self {
        Self {
            environment,
            sandbox_spec: None,
        }
    }

    pub fn around(&self, spec: Spec) -> Spec {
        Spec {
            sandbox: self.sandbox_spec.clone(),
            ..spec
        }
    }
}
