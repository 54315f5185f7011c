//! Likely reasons why a step fails only in the sandbox, each with the config key that fixes it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Duration;

use procfs::net::TcpState;

use crate::config::location::home;
use crate::model::terms::Terms;
use crate::model::text::one_line;
use crate::model::traffic::Traffic;
use crate::process::child::Spec;
use crate::process::environment::Environment;
use crate::process::helper::Helper;
use crate::process::parent::WaitContext;
use crate::process::sandbox::{ChildSetup, HOME, tools};

pub const UNKNOWN: &str = "its output does not say why; look with `agent-worker sandbox shell`, \
    or set `sandbox: { enabled: false }` for this workplace";
/// Known causes, each paired with the strings that reveal it in a step's output.
const CAUSES_BY_OUTPUT: [(&[&str], &str); 3] = [
    (
        &["ssh: ", "Could not read from remote repository"],
        "ssh has no network and no keys in the sandbox; use an https address, or set `sandbox: { enabled: false }` for this workplace",
    ),
    (
        &[
            "Network is unreachable",
            "ENETUNREACH",
            "EAI_AGAIN",
            "failure in name resolution",
        ],
        "a program that ignores `HTTPS_PROXY` has no network there; point it to that proxy, or set `sandbox: { enabled: false }`",
    ),
    (
        &["401", "Unauthorized", "EOFError", "uthenticat"],
        "your tools' settings are there without their tokens; add the file that has one, such as `~/.npmrc`, to `sandbox.read`",
    ),
];
const RUNTIMES: [&str; 6] = ["go", "java", "node", "python3", "ruby", "rustc"];
/// Prints each program's version. It runs in `/`, where no project file can select a version.
const PRINT_VERSIONS: &str = r#"for program; do
    [ "$program" = go ] && word=version || word=--version
    echo "$("$program" $word 2>/dev/null | head -n 1)"
done"#;
const PRINT_MISSING: &str = r#"for path; do [ -e "$path" ] || echo "$path"; done"#;
/// Folders under the home folder in which each tool has one subfolder for all its files.
const FOLDERS_OF_TOOLS: [&str; 3] = [".cache", ".config", ".local/share"];
const MAX_NAMED: usize = 5;

/// Runs a shell script and returns its output lines, or none if it cannot run.
async fn ask(child_setup: &ChildSetup, script: &str, arguments: &[&str]) -> Vec<String> {
    let words = ["/bin/sh", "-c", script, "sh"];
    let argv = words
        .iter()
        .chain(arguments)
        .map(ToString::to_string)
        .collect();
    let helper = Helper {
        spec: child_setup.around(Spec::new(argv, Path::new("/"), Duration::from_mins(2))),
        environment: &child_setup.environment,
        input: &[],
        merges_streams: false,
        kept_output_bytes: 1 << 20,
    };
    let mut stdout = Vec::new();
    helper.run(&WaitContext::default(), &mut stdout).await.ok();
    String::from_utf8_lossy(&stdout)
        .lines()
        .map(str::to_owned)
        .collect()
}

/// Describes each runtime, and each tool named in `terms`, whose version differs inside the sandbox.
pub async fn version_mismatches(
    terms: &Terms,
    outside: &Environment,
    inside: Option<&ChildSetup>,
) -> Vec<String> {
    let Some(inside) = inside else {
        return Vec::new();
    };
    let named = terms
        .installed_programs()
        .filter(|program| tools::is_known(program));
    let mut programs = Vec::from_iter(named.chain(RUNTIMES).collect::<BTreeSet<_>>());
    programs.retain(|program| outside.find(Path::new(program), Path::new("/")).is_some());
    let outer = ask(
        &ChildSetup::none(outside.clone()),
        PRINT_VERSIONS,
        &programs,
    )
    .await;
    let inner = ask(inside, PRINT_VERSIONS, &programs).await;

    let mut differences = Vec::new();
    for ((program, outer), inner) in programs.iter().zip(outer).zip(inner) {
        // pip also prints its install path, which is not part of the version.
        let version = |line: &str| one_line(line.split(" from /").next().unwrap_or_default(), 80);
        let (outer, inner) = (version(&outer), version(&inner));
        if outer != inner && !outer.is_empty() {
            let inner = if inner.is_empty() { "broken" } else { &inner };
            differences.push(format!(
                "`{program}` is {outer} outside, and {inner} inside; add what chooses or holds that version to `sandbox.read`"
            ));
        }
    }
    differences
}

/// The TCP ports on which something on this machine is listening.
pub fn listening_ports() -> Vec<u16> {
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()]
        .into_iter()
        .flatten()
        .flatten();
    let listening = sockets.filter(|socket| socket.state == TcpState::Listen);
    listening
        .map(|socket| socket.local_address.port())
        .collect()
}

/// Returns the likely causes of a step's failure. `output` is the tail of the step's output.
pub async fn of(
    output: &str,
    traffic: &Traffic,
    outside: &Environment,
    inside: Option<&ChildSetup>,
) -> Vec<String> {
    let mut causes = Vec::new();
    if !traffic.refused.is_empty() {
        causes.push(format!("it refused {}", traffic.refusals()));
    }
    let known = CAUSES_BY_OUTPUT
        .iter()
        .find(|(signs, _)| signs.iter().any(|sign| output.contains(sign)));
    causes.extend(known.map(|(_, cause)| cause.to_string()));
    let Some(inside) = inside else {
        return causes;
    };
    let words: BTreeSet<&str> = output
        .split(|c: char| !c.is_alphanumeric() && !"/_.@+-".contains(c))
        .collect();
    let words: Vec<&str> = words
        .iter()
        .map(|word| word.trim_end_matches('.'))
        .collect();
    let mut paths = words.clone();
    // Also check the paths in variables such as `PYTHONPATH`.
    for (name, value) in inside.environment.variables() {
        if name.to_string_lossy().ends_with("PATH") && name != "PATH" {
            paths.extend(value.to_str().unwrap_or_default().split(':'));
        }
    }
    for path in paths_hidden_in_sandbox(&paths, inside)
        .await
        .iter()
        .take(MAX_NAMED)
    {
        causes.push(format!(
            "a file is hidden, so add `{}` to `sandbox.read`",
            path.display()
        ));
    }
    let is_withheld = |word: &&&str| {
        word.len() > 2 && outside.get(word).is_some() && inside.environment.get(word).is_none()
    };
    for name in words.iter().filter(is_withheld).take(MAX_NAMED) {
        causes.push(format!(
            "a variable is withheld, so set `{name}` in the config's `env`"
        ));
    }
    causes
}

/// Finds the paths among `words` that exist outside the sandbox but not inside, written as entries for `sandbox.read`.
async fn paths_hidden_in_sandbox(words: &[&str], inside: &ChildSetup) -> BTreeSet<PathBuf> {
    let home = home().unwrap_or_default();
    let outside = |word: &str| match Path::new(word).strip_prefix(HOME) {
        Ok(rest) => home.join(rest),
        Err(_) => word.into(),
    };
    let may_be_granted = |word: &&str| {
        let path = outside(word);
        word.starts_with('/')
            && !word.starts_with("/proc")
            && !word.contains("/.ssh")
            && (path.is_file() || path.is_dir())
    };
    let paths: Vec<&str> = words.iter().copied().filter(may_be_granted).collect();
    let missing = ask(inside, PRINT_MISSING, &paths).await;
    missing
        .iter()
        .map(|word| as_sandbox_read_entry(&outside(word), &home))
        .collect()
}

fn as_sandbox_read_entry(path: &Path, home: &Path) -> PathBuf {
    let Ok(within) = path.strip_prefix(home) else {
        return path.to_owned();
    };
    let is_a_tools = |folder: &&Path| {
        FOLDERS_OF_TOOLS
            .iter()
            .any(|above| folder.parent() == Some(Path::new(above)))
    };
    Path::new("~").join(within.ancestors().find(is_a_tools).unwrap_or(within))
}
