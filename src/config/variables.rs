//! Which environment variables could move a session off the operator's subscription.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::Config;
use super::yaml::{Spanned, error_at};

pub const LOGIN_TOKEN: &str = "CLAUDE_CODE_OAUTH_TOKEN";
pub const BASE_URL: &str = "ANTHROPIC_BASE_URL";

/// Matched by prefix, since each CLI release adds keys and providers. `CLAUDE_CODE_SIMPLE` makes the CLI ignore the
/// login.
const BILLING_PREFIXES: [&str; 8] = [
    "ANTHROPIC_",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CLAUDE_CODE_API_",
    "CLAUDE_CODE_CUSTOM_",
    "CLAUDE_CODE_GATEWAY_",
    "CLAUDE_CODE_PROVIDER_",
    "CLAUDE_CODE_SIMPLE",
    "CLAUDE_CODE_USE_",
];

pub fn affects_billing(name: &str) -> bool {
    BILLING_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

#[derive(Default, serde::Deserialize)]
#[serde(transparent)]
pub(super) struct EnvFile(BTreeMap<String, Spanned<String>>);

/// Validates an `env:` block. It may not hold an API key, a login or a provider switch.
pub(super) fn checked(
    config: &Config,
    path: &Path,
    env: Option<EnvFile>,
) -> Result<BTreeMap<String, String>> {
    let check = |(name, value): (String, Spanned<String>)| {
        let harmless =
            name == BASE_URL || (name.starts_with("ANTHROPIC_") && name.ends_with("_MODEL"));
        let cause = if name.is_empty() || name.contains(['=', '\0']) || value.value.contains('\0') {
            "a variable needs a name without `=`, and neither name nor value may hold a NUL"
                .to_owned()
        } else if name.starts_with(LOGIN_TOKEN) || config.withheld_names().contains(&name.as_str())
        {
            format!("`{name}` is a secret; set it in the worker's environment, not in this file")
        } else if affects_billing(&name) && !harmless {
            format!("`{name}` could move sessions off the subscription; remove it from `env`")
        } else {
            return Ok((name, value.value));
        };
        Err(error_at(path, value.referenced, cause))
    };
    env.unwrap_or_default().0.into_iter().map(check).collect()
}
