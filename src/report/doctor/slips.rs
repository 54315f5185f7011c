//! Likely mistakes in the config and job files that are still valid, and so would go unnoticed.

use std::path::Path;

use super::{Diagnoses, Level};
use crate::claude::tool_names::miscased;
use crate::config::job::Jobs;
use crate::config::{Config, empty_keys, overlong_step};

pub fn examine(config: &Config, jobs: &Jobs, diagnoses: &mut Diagnoses) {
    let all_rules = config.orgs.iter().flat_map(|org| org.all_rules());
    let tools: Vec<String> = all_rules
        .flat_map(|rules| rules.task.allowed_tools.clone())
        .collect();
    examine_file("config", &config.path, &tools, diagnoses);
    for job in &jobs.jobs {
        let check = format!("job {}", job.name);
        examine_file(&check, &job.path, &job.settings.allowed_tools, diagnoses);
        if let Some(doubt) = overlong_step(&job.when) {
            diagnoses.add(
                Level::Warn,
                &check,
                format!("{doubt} in {}", job.path.display()),
            );
        }
    }
}

fn examine_file(check: &str, file: &Path, allowed_tools: &[String], diagnoses: &mut Diagnoses) {
    let path = file.display();
    for key in empty_keys(file) {
        let detail = format!(
            "`{key}` has no value, and so counts as unset; fill it in or remove it in {path}"
        );
        diagnoses.add(Level::Warn, check, detail);
    }
    for (written, meant) in miscased(allowed_tools) {
        let detail = format!(
            "`{written}` in `allowed_tools` allows nothing, as letter case counts; write `{meant}` in {path}"
        );
        diagnoses.add(Level::Warn, check, detail);
    }
}
