//! Tests the real sandbox: it must hide a decoy file and a decoy server, and the required programs must be found in it.

use std::collections::BTreeSet;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Diagnoses, Level};
use crate::claude::install::find_claude;
use crate::config::{Config, Org, Rules};
use crate::git::sandbox::SandboxRequest;
use crate::model::text::one_line;
use crate::process::child::{ExitStatus, Spec};
use crate::process::environment::Environment;
use crate::process::helper::Helper;
use crate::process::own_path;
use crate::process::parent::WaitContext;
use crate::process::sandbox::mount_plan::WorkerPaths;
use crate::process::sandbox::{SandboxSpec, trial};

/// The hidden subcommand that runs [`Sights::retain_accessible`] inside the sandbox.
pub const VERB: &str = "__look";
const TIME_LIMIT: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: u64 = 1 << 20;

/// The files, ports and programs to look for, or the subset of them that was found.
#[derive(Default, Serialize, Deserialize)]
pub struct Sights {
    files: BTreeSet<PathBuf>,
    /// TCP ports on the loopback interface.
    ports: BTreeSet<u16>,
    programs: BTreeSet<String>,
}

impl Sights {
    pub fn retain_accessible(mut self) -> Self {
        let environment = Environment::inherited();
        self.files.retain(|path| std::fs::File::open(path).is_ok());
        self.ports
            .retain(|port| TcpStream::connect((Ipv4Addr::LOCALHOST, *port)).is_ok());
        self.programs.retain(|program| {
            environment
                .find(Path::new(program), Path::new("/"))
                .is_some()
        });
        self
    }
}

pub(super) async fn examine(config: &Config, environment: &Environment, diagnoses: &mut Diagnoses) {
    if !config.uses_the_sandbox() {
        return;
    }
    if let Err(error) = trial::attempt(environment, &WaitContext::default()).await {
        return diagnoses.add(Level::Fail, "sandbox", format!("{error:#}"));
    }
    for org in &config.orgs {
        for rules in org.all_rules().filter(|rules| rules.terms.sandbox.enabled) {
            let sandbox = &rules.terms.sandbox;
            for path in sandbox
                .read
                .iter()
                .chain(&sandbox.write)
                .filter(|path| !path.exists())
            {
                let detail = format!(
                    "{} does not exist; create it, or correct `sandbox`",
                    path.display()
                );
                diagnoses.add(Level::Warn, "sandbox", detail);
            }
            match faults(config, org, rules, environment).await {
                Ok(faults) if faults.is_empty() => {
                    let detail = format!(
                        "{}: it hides a decoy file and a decoy server, and its programs are found",
                        org.name
                    );
                    diagnoses.add(Level::Ok, "sandbox", detail);
                }
                Ok(faults) => faults
                    .iter()
                    .for_each(|fault| diagnoses.add(Level::Fail, "sandbox", fault)),
                Err(error) => diagnoses.add(Level::Fail, "sandbox", format!("{error:#}")),
            }
        }
    }
}

async fn faults(
    config: &Config,
    org: &Org,
    rules: &Rules,
    environment: &Environment,
) -> Result<Vec<String>> {
    let sandbox = &rules.terms.sandbox;
    let worker_paths = WorkerPaths::of(config);
    let mut mount_plan =
        SandboxRequest::mount_plan(org, sandbox, config, &worker_paths, environment)?;
    let mut faults = Vec::new();
    for path in [&org.layer]
        .into_iter()
        .chain(&sandbox.read)
        .chain(&sandbox.write)
        .filter(|path| path.exists())
    {
        faults.extend(
            mount_plan
                .real_path(path)
                .err()
                .map(|error| format!("{error:#}")),
        );
    }
    // Read-only, since `doctor` changes nothing.
    sandbox
        .write
        .iter()
        .chain(&rules.task.add_dirs)
        .for_each(|path| mount_plan.show(path));
    let claude = find_claude(config, environment).ok();
    claude
        .iter()
        .for_each(|program| mount_plan.show_program(program));
    let inside = Inside {
        sandbox_spec: SandboxSpec {
            mounts: mount_plan.into_mounts(),
            network: None,
        },
        environment: environment.confined(),
    };

    let decoy = tempfile::NamedTempFile::new().context("cannot make a decoy")?;
    let server =
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot start a decoy server")?;
    let wanted = Sights {
        files: [
            decoy.path().to_owned(),
            config.path.clone(),
            config.state.store(),
        ]
        .into(),
        ports: [server.local_addr()?.port()].into(),
        programs: programs(rules, environment),
    };
    let look = [
        &*own_path()?.to_string_lossy(),
        VERB,
        &serde_json::to_string(&wanted)?,
    ];
    let seen: Sights = serde_json::from_slice(&inside.run(&look).await?)?;

    for path in &seen.files {
        faults.push(format!(
            "{} can be read inside; narrow `sandbox.read` and `sandbox.write`",
            path.display()
        ));
    }
    if !seen.ports.is_empty() {
        faults.push("this machine's loopback can be reached from inside; see whether `bwrap` is the real one".to_owned());
    }
    for program in wanted.programs.difference(&seen.programs) {
        faults.push(format!(
            "`{program}` is not found inside; add the folder that it really is in to `sandbox.read`"
        ));
    }
    if let Some(claude) = claude
        && let Err(error) = inside.run(&[&claude.to_string_lossy(), "--version"]).await
    {
        faults.push(format!(
            "`claude` does not run inside ({error:#}); add what it lacks to `sandbox.read`"
        ));
    }
    Ok(faults)
}

/// The required programs that exist outside the sandbox. Other checks report those that are not installed at all.
fn programs(rules: &Rules, environment: &Environment) -> BTreeSet<String> {
    let programs = rules.terms.installed_programs().chain(["git"]);
    programs
        .filter(|program| {
            environment
                .find(Path::new(program), Path::new("/"))
                .is_some()
        })
        .map(str::to_owned)
        .collect()
}

struct Inside {
    sandbox_spec: SandboxSpec,
    environment: Environment,
}

impl Inside {
    /// Runs `argv` in the sandbox and returns its stdout.
    async fn run(&self, argv: &[&str]) -> Result<Vec<u8>> {
        let argv = argv.iter().map(ToString::to_string).collect();
        let helper = Helper {
            spec: Spec {
                sandbox: Some(self.sandbox_spec.clone()),
                ..Spec::new(argv, Path::new("/"), TIME_LIMIT)
            },
            environment: &self.environment,
            input: &[],
            merges_streams: false,
            kept_output_bytes: MAX_ANSWER_BYTES,
        };
        let mut stdout = Vec::new();
        let answer = helper.run(&WaitContext::default(), &mut stdout).await?;
        ensure!(
            answer.status == ExitStatus::Code(0),
            "it {}: {}",
            answer.status,
            one_line(&answer.stderr, 200)
        );
        Ok(stdout)
    }
}
