//! What the programs on a PATH need in order to run. A toolchain's credentials and caches, such as
//! `~/.cargo/credentials.toml` or npm's `etc/npmrc`, lie beside those parts and are not among them.

use std::env;
use std::path::{Path, PathBuf};

use crate::process::environment::Environment;

/// Version managers whose shims need the manager's whole folder.
const MANAGERS: [&str; 12] = [
    ".asdf",
    ".ghcup",
    ".goenv",
    ".jenv",
    ".linuxbrew",
    ".nodenv",
    ".pyenv",
    ".rbenv",
    ".sdkman",
    ".swiftly",
    ".volta",
    "mise",
];
/// What is installed beside a `bin`.
const BESIDE_BIN: [&str; 5] = ["include", "lib", "lib64", "libexec", "pyvenv.cfg"];
/// Go and a JDK need all that is beside their `bin`. Each is told by a pair of files.
const SIGNS_OF_A_WHOLE: [[&str; 2]; 2] = [["bin/go", "pkg/tool"], ["bin/java", "release"]];
/// Where the links in `~/.local/bin` lead, from `~/.local`.
const LINKED_FROM_LOCAL: [&str; 4] = [
    "pipx/venvs",
    "share/pipx/venvs",
    "share/uv/python",
    "share/uv/tools",
];
/// Each names a folder, which else is this one in the home folder. The sandbox has another home.
const LOCATORS: [(&str, &str); 6] = [
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("PYENV_ROOT", ".pyenv"),
    ("RBENV_ROOT", ".rbenv"),
    ("RUSTUP_HOME", ".rustup"),
    ("VOLTA_HOME", ".volta"),
];
/// Without these files, a machine with its own authority could open no TLS connection.
pub const CERTIFICATES: [&str; 8] = [
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
];

/// The variables by which toolchains find their own folders, where those exist.
pub fn locators(environment: &Environment) -> Vec<(&'static str, PathBuf)> {
    let home = environment.get("HOME").map(Path::new);
    let locate = |(name, usual): (&'static str, &str)| {
        let folder = environment
            .get(name)
            .map(PathBuf::from)
            .or_else(|| Some(home?.join(usual)))?;
        folder.is_dir().then_some((name, folder))
    };
    LOCATORS.into_iter().filter_map(locate).collect()
}

/// Some of them may not exist.
pub fn parts(environment: &Environment) -> Vec<PathBuf> {
    let home = Path::new(environment.get("HOME").unwrap_or("/"));
    let mut parts: Vec<PathBuf> = locators(environment)
        .into_iter()
        .map(|(_, folder)| folder)
        .collect();
    parts.extend(
        CERTIFICATES
            .iter()
            .filter_map(|name| environment.get(name))
            .map(PathBuf::from),
    );
    for folder in env::split_paths(environment.get("PATH").unwrap_or_default()) {
        parts.extend(parts_of(&folder, home));
    }
    // PATH may name the home folder itself, or a relative one.
    let real_home = home.canonicalize().unwrap_or_else(|_| home.to_owned());
    parts.retain(|part| {
        part.is_absolute()
            && part
                .canonicalize()
                .is_ok_and(|real| !real_home.starts_with(real))
    });
    parts
}

fn parts_of(folder: &Path, home: &Path) -> Vec<PathBuf> {
    let is_a_manager = |above: &&Path| MANAGERS.iter().any(|name| above.ends_with(name));
    if let Some(manager) = folder.ancestors().find(is_a_manager) {
        return vec![manager.to_owned()];
    }
    let mut parts = vec![folder.to_owned()];
    let Some(prefix) = folder
        .parent()
        .filter(|prefix| folder.ends_with("bin") && *prefix != home)
    else {
        return parts;
    };
    if SIGNS_OF_A_WHOLE
        .iter()
        .any(|signs| signs.iter().all(|sign| prefix.join(sign).exists()))
    {
        return vec![prefix.to_owned()];
    }
    parts.extend(BESIDE_BIN.map(|name| prefix.join(name)));
    if prefix == home.join(".local") {
        parts.extend(LINKED_FROM_LOCAL.map(|name| prefix.join(name)));
    }
    parts
}
