//! Keeps a session on the operator's login, whatever a workplace's settings say.
//!
//! Settings files can set variables inside the CLI, after the worker has cleaned its environment.
//! The worker's own settings file overrides them, so it pins each variable that matters.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::config::variables::{BASE_URL, affects_billing};
use crate::files::text_file;
use crate::process::environment::{Environment, SANDBOX_VAR};

const DEFAULT_BASE_URL: &str = "https://api.anthropic.com";

/// Pinned even where no settings file names them, since one could be written during the run.
const ALWAYS_BLANK: [&str; 9] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
    "ANTHROPIC_PROFILE",
    "ANTHROPIC_UNIX_SOCKET",
    "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_VERTEX",
];

/// These variables choose the login or how requests are routed. The operator may set them; a workplace may not.
const ROUTES: [&str; 9] = [
    "ALL_PROXY",
    "CLAUDE_CODE_HTTPS_PROXY",
    "CLAUDE_CODE_HTTP_PROXY",
    "CLAUDE_CONFIG_DIR",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "NODE_TLS_REJECT_UNAUTHORIZED",
    "NO_PROXY",
];

pub struct Pins {
    pub env: BTreeMap<String, String>,
    /// A variable that the workplace sets but that cannot be pinned, because its real value is a secret that must not
    /// be written to disk. The workplace's settings must then be skipped entirely.
    pub unpinnable: Option<String>,
}

/// `claude_folder` is the path as the worker sees it. A sandboxed session sees that folder at another path.
pub fn pins(environment: &Environment, claude_folder: Option<&Path>, workplace: &Path) -> Pins {
    let is_sandboxed = environment.get(SANDBOX_VAR).is_some();
    let by_user = variables_set_in(claude_folder.map(|folder| folder.join("settings.json")));
    let by_workplace = variables_set_in(
        ["settings.json", "settings.local.json"].map(|name| workplace.join(".claude").join(name)),
    );
    let routes = |name: &str| {
        name.starts_with("CLAUDE_CODE_OAUTH_") || ROUTES.contains(&name.to_uppercase().as_str())
    };
    let names = ALWAYS_BLANK
        .into_iter()
        .chain(
            by_user
                .iter()
                .map(String::as_str)
                // In a sandbox, no proxy but the keeper's can be reached.
                .filter(|name| {
                    affects_billing(name)
                        || (is_sandboxed && name.to_uppercase().ends_with("_PROXY"))
                }),
        )
        .chain(
            by_workplace
                .iter()
                .map(String::as_str)
                .filter(|name| affects_billing(name) || routes(name)),
        );

    let mut pins = Pins {
        env: BTreeMap::new(),
        unpinnable: None,
    };
    for name in names {
        let value = environment.get(name).unwrap_or_default();
        if name.starts_with("CLAUDE_CODE_OAUTH_") && !value.is_empty() {
            // The CLI itself prefers an inherited login to one in a settings file.
        } else if value.contains('@') {
            // A proxy's URL with a password in it.
            pins.unpinnable = Some(name.to_owned());
        } else {
            pins.env.insert(name.to_owned(), value.to_owned());
        }
    }
    pins.env.insert(
        BASE_URL.to_owned(),
        environment
            .get(BASE_URL)
            .unwrap_or(DEFAULT_BASE_URL)
            .to_owned(),
    );
    pins
}

/// The CLI ignores a settings file that is not valid JSON, and so do we.
fn variables_set_in(files: impl IntoIterator<Item = PathBuf>) -> BTreeSet<String> {
    let names = |path: PathBuf| {
        let settings: serde_json::Value =
            serde_json::from_str(&text_file::read(&path).ok()?).ok()?;
        Some(
            settings
                .get("env")?
                .as_object()?
                .keys()
                .cloned()
                .collect::<Vec<_>>(),
        )
    };
    files
        .into_iter()
        .filter(|path| path.is_file())
        .filter_map(names)
        .flatten()
        .collect()
}
