//! The variables of a shell that the worker's service is to have too. A service starts with almost none.

use super::Environment;
use crate::process::sandbox::tools::BuildTools;

/// A sandbox has its own of these, or none.
const OF_THE_WORKER: [&str; 3] = ["CLAUDE_CONFIG_DIR", "HOME", "SSH_AUTH_SOCK"];

#[derive(Default)]
pub struct ServiceVariables {
    pub plain: Vec<(String, String)>,
    /// The names of those that must stay out of the unit.
    pub secret: Vec<String>,
}

impl Environment {
    /// `self` is the worker's, whose config decides which programs are tools.
    pub fn for_the_service(&self) -> ServiceVariables {
        let tools = BuildTools::of(self);
        let mut variables = ServiceVariables::default();
        for (name, value) in Self::inherited().variables {
            let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else {
                continue;
            };
            let is_the_workers = OF_THE_WORKER.contains(&&*name);
            if !is_the_workers && (!tools.owns_variable(&name) || name == "TERM") {
                continue;
            }
            if !is_the_workers && BuildTools::is_secret(&name, &value) {
                variables.secret.push(name);
            } else {
                variables.plain.push((name, value));
            }
        }
        variables
    }
}
