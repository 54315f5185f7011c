//! Which of a shell's variables to copy to the worker's service, which otherwise starts with almost none.

use super::Environment;
use crate::process::sandbox::tools::BuildTools;

/// Variables for the worker itself. A sandbox replaces or drops them.
const WORKER_VARIABLES: [&str; 3] = ["CLAUDE_CONFIG_DIR", "HOME", "SSH_AUTH_SOCK"];

#[derive(Default)]
pub struct ServiceVariables {
    pub plain: Vec<(String, String)>,
    /// The names of the variables whose values must stay out of the unit file.
    pub secret: Vec<String>,
}

impl Environment {
    /// Selects from this process's variables. `self` is the worker's environment, whose config says
    /// which programs count as tools.
    pub fn for_the_service(&self) -> ServiceVariables {
        let tools = BuildTools::of(self);
        let mut variables = ServiceVariables::default();
        for (name, value) in Self::inherited().variables {
            let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else {
                continue;
            };
            let is_the_workers = WORKER_VARIABLES.contains(&&*name);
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
