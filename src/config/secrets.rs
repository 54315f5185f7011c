//! Secrets, which the config names and never holds.

use std::env;
use std::fs;
use std::path::Path;

use super::Config;
use super::variables::LOGIN_TOKEN;

/// The variable called `name`, else the systemd credential of that name.
pub fn read(name: &str) -> Option<String> {
    let filled = |value: String| Some(value.trim().to_owned()).filter(|value| !value.is_empty());
    let credential = || fs::read_to_string(Path::new(&env::var_os("CREDENTIALS_DIRECTORY")?).join(name)).ok();
    env::var(name).ok().and_then(filled).or_else(|| credential().and_then(filled))
}

impl Config {
    /// Every secret that the worker may need.
    pub fn secret_names(&self) -> Vec<&str> {
        vec![LOGIN_TOKEN]
    }
}
