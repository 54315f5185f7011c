//! The sandbox: bubblewrap around a child, whose one way out is a proxy in its keeper.
//!
//! The worker describes an [`SandboxSpec`] as part of the child's spec. The keeper starts bubblewrap
//! ([`launch`]), which starts this program again ([`enter`]). That listens on the sandbox's own
//! loopback, hands the listeners out to the keeper's [`proxy`], makes the [`links`] in its home, and
//! becomes the child.

pub mod enter;
pub mod launch;
mod links;
pub mod login;
pub mod mounts;
mod placeholder;
mod proxy;
pub mod tools;
pub mod trial;
pub mod view;
pub mod written;

use std::path::Path;

use serde::{Deserialize, Serialize};

use self::mounts::{Content, Mount};
use super::child::Spec;
use super::environment::Environment;
use crate::model::network::Network;
use crate::model::traffic::Traffic;

/// Where the private home is seen. The real one's path is kept for what is shown of it, such as
/// toolchains: had those lain in a writable folder, a child could move them aside.
pub const HOME: &str = "/sandbox/home";
/// The CLI's own folder, which is new for each child.
pub const CLAUDE_FOLDER: &str = "/sandbox/home/.claude";
/// On the sandbox's loopback. It is not the usual 3128, which a test's own server may want.
pub const PROXY_PORT: u16 = 31280;

/// All that a child can reach.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub mounts: Vec<Mount>,
    /// `None` for no way out at all.
    pub network: Option<Network>,
}

impl SandboxSpec {
    /// The file of the stored login, if its child has a copy of one.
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
    /// If not, the child never ran.
    pub came_up: bool,
    pub traffic: Traffic,
    /// A host that the owner's tools are set to use was refused.
    pub lacked_a_registry: bool,
}

/// What a child is started with: its variables and, if the sandbox is on, its enclosure.
#[derive(Clone)]
pub struct ChildSetup {
    pub environment: Environment,
    pub sandbox_spec: Option<SandboxSpec>,
}

impl ChildSetup {
    /// Makes the machine's folders that it has opened so far read-only. The private home stays open.
    pub fn forbid_writing(&mut self) {
        let mounts = self
            .sandbox_spec
            .iter_mut()
            .flat_map(|sandbox_spec| &mut sandbox_spec.mounts);
        for mount in mounts.filter(|mount| mount.content == Content::Writable) {
            mount.content = Content::Readable;
        }
    }

    /// Whether the folder at this real path was itself made writable.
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
