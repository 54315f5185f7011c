//! Whether this machine can have a sandbox, and what to do if it cannot.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::SandboxSpec;
use super::mounts::{Content, Mount};
use crate::model::text::one_line;
use crate::process::child::Spec;
use crate::process::environment::Environment;
use crate::process::helper::Helper;
use crate::process::parent::WaitContext;

const TIME_LIMIT: Duration = Duration::from_secs(20);
const OR_OFF: &str = "or turn it off with `sandbox: { enabled: false }` in each org";
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

pub fn find_bubblewrap(environment: &Environment) -> Result<PathBuf, String> {
    environment.find(Path::new("bwrap"), Path::new("/")).ok_or_else(|| {
        format!("the sandbox needs bubblewrap, and `bwrap` is not on PATH; install the package `bubblewrap`, {OR_OFF}")
    })
}

/// Runs a no-op command in a sandbox with all its namespaces. An error message ends with how to fix the problem.
pub async fn attempt(environment: &Environment, parent: &WaitContext) -> Result<()> {
    let mut mounts = Vec::new();
    for path in ["/bin", "/lib", "/lib64", "/nix", "/usr"]
        .map(Path::new)
        .into_iter()
        .chain([crate::process::own_path()?])
    {
        if path.exists() {
            mounts.push(Mount {
                at: path.to_owned(),
                content: Content::Readable,
            });
        }
    }
    let argv = ["/bin/sh", "-c", ":"].map(str::to_owned).into();
    let helper = Helper {
        spec: Spec {
            sandbox: Some(SandboxSpec {
                mounts,
                network: None,
            }),
            ..Spec::new(argv, Path::new("/"), TIME_LIMIT)
        },
        environment,
        input: &[],
        merges_streams: false,
        kept_output_bytes: 0,
    };
    helper.run(parent, &mut std::io::sink()).await.map(drop)
}

/// The error message for a sandbox that failed to start. `said` is bubblewrap's stderr.
pub(super) fn explain(said: &str) -> String {
    let has_apparmor_rule =
        fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|switch| switch.trim() == "1");
    format!(
        "the sandbox cannot be set up ({}); {}, {OR_OFF}",
        one_line(said, 300),
        cure(said, has_apparmor_rule)
    )
}

fn cure(said: &str, has_apparmor_rule: bool) -> &'static str {
    let was_denied = said.contains("uid map") || said.contains("namespace");
    if said.contains("RTM_NEWADDR") || (has_apparmor_rule && was_denied) {
        "AppArmor keeps bubblewrap from its namespaces, as on Ubuntu 24.04: install the package `apparmor-profiles`, \
         and as root run `cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && \
         apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict`"
    } else if said.contains("mount proc") {
        "a part of /proc is covered here: take `ProtectKernelTunables` and `ProtectKernelLogs` out of the unit, or \
         run the container with `--security-opt systempaths=unconfined`"
    } else if was_denied {
        "this user may not make namespaces: allow them with `sysctl user.max_user_namespaces=15000` and \
         `sysctl kernel.unprivileged_userns_clone=1`, or in the container's or the unit's settings"
    } else if said.contains("Unknown option") {
        "install bubblewrap 0.7 or later"
    } else {
        "fix that"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refused_namespace_is_apparmors_doing_only_where_its_rule_is_on() {
        let said = "bwrap: setting up uid map: Permission denied";
        assert!(cure(said, true).contains("bwrap-userns-restrict"));
        assert!(cure(said, false).contains("max_user_namespaces"));
    }
}
