//! The MCP servers that `allowed_tools` names, and those that the CLI is configured with.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::invocation::MCP_SERVER;
use super::owners_setup::{OwnersSetup, json_in};
use super::tool_names;
use crate::process::environment::Environment;

const MANAGED_FILE: &str = "/etc/claude-code/managed-mcp.json";
/// The servers of plugins and of claude.ai's connectors are in none of the files that we read.
const UNLISTED_PREFIXES: [&str; 2] = ["plugin_", "claude_ai_"];

/// The servers that these tools belong to, as in `mcp__SERVER__tool`.
pub fn named_in(allowed_tools: &[String]) -> Vec<String> {
    let mut servers = Vec::new();
    for tool in tool_names::all_in(allowed_tools) {
        if let Some(rest) = tool.strip_prefix("mcp__") {
            servers.push(first_part(rest).to_owned());
        }
    }
    servers.sort();
    servers.dedup();
    servers
}

fn first_part(name: &str) -> &str {
    name.split("__").next().unwrap_or(name)
}

/// Whether `configured`, a server's name in the config, and `named`, the server part of a tool's
/// name, mean the same server.
pub fn is_same(configured: &str, named: &str) -> bool {
    // In tool names, the CLI replaces every character but letters, digits and `-` with `_`.
    let spelled = configured.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    // A `__` that results from this looks like the separator that ends the server's name.
    let is_its_start = first_part(&format!("{spelled}__")) == named;
    // Ignore how many underscores replace consecutive special characters: a run must not fail over that.
    let words = |name: &str| -> Vec<String> {
        let words = name.split('_').filter(|word| !word.is_empty());
        words.map(str::to_owned).collect()
    };
    is_its_start || words(&spelled) == words(named)
}

/// Whether `named` requires a server that is not in `configured`. A wildcard requires no particular
/// server, and the worker supplies its own.
pub fn is_missing(named: &str, configured: &[String]) -> bool {
    let is_needed = !named.is_empty() && !named.contains('*') && named != MCP_SERVER;
    is_needed && !configured.iter().any(|server| is_same(server, named))
}

/// What to tell the operator about a server that is missing.
pub fn not_configured(server: &str) -> String {
    format!(
        "the MCP server `{server}` is not configured, and `allowed_tools` names it; \
         add it with `claude mcp add`, or correct `allowed_tools`"
    )
}

/// The servers that these tools need, but that the CLI's config files define for none of `folders`.
pub fn missing_from_files(
    allowed_tools: &[String],
    environment: &Environment,
    folders: &[PathBuf],
) -> Vec<String> {
    let mut named = named_in(allowed_tools);
    named.retain(|name| {
        !UNLISTED_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
    });
    if !named.is_empty() {
        let configured = configured_in_files(environment, folders);
        named.retain(|name| is_missing(name, &configured));
    }
    named
}

fn configured_in_files(environment: &Environment, folders: &[PathBuf]) -> Vec<String> {
    let user = OwnersSetup::of(environment).map(|setup| json_in(&setup.state_file));
    let user = user.unwrap_or_default();

    let mut servers = servers_in(&user);
    servers.extend(servers_in(&json_in(Path::new(MANAGED_FILE))));
    for folder in folders {
        let folder = folder.canonicalize().unwrap_or_else(|_| folder.clone());
        for project in folder.ancestors() {
            servers.extend(servers_in(&json_in(&project.join(".mcp.json"))));
            servers.extend(servers_in(&user["projects"][&*project.to_string_lossy()]));
        }
    }
    servers
}

fn servers_in(config: &Value) -> Vec<String> {
    match config["mcpServers"].as_object() {
        Some(servers) => servers.keys().cloned().collect(),
        None => Vec::new(),
    }
}
