//! Jobs, loaded from `jobs_dir` with one job per file. They run in the order of the files' names.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Config;
pub use super::job_file::load_file;
use crate::model::error::bad_input;
use crate::model::plan::Work;
use crate::model::schedule::Schedule;
use crate::model::settings::Settings;

#[derive(Debug, Clone)]
pub struct Job {
    pub name: String,
    pub path: PathBuf,
    pub enabled: bool,
    pub scope: Scope,
    pub schedule: Schedule,
    /// The schedule as the file gives it, for display.
    pub when: String,
    pub org: String,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub precheck: Option<Vec<String>>,
    /// Never `Work::Task`.
    pub work: Work,
    /// Whether the job starts while another run is under way. Only a command job can.
    pub alongside: bool,
    /// A command job uses only the timeout.
    pub settings: Settings,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Scope {
    /// Each worker that has the job file runs the job.
    Host,
    /// Only one worker runs the job in each slot.
    Fleet,
}

#[derive(Debug, Default)]
pub struct Jobs {
    pub jobs: Vec<Job>,
    /// Each file that could not be loaded, with an error message that names it.
    pub broken: Vec<(PathBuf, String)>,
}

impl Jobs {
    pub fn load(config: &Config) -> Self {
        let mut loaded = Self::default();
        let Some(folder) = &config.jobs_dir else {
            return loaded;
        };
        let mut paths: Vec<PathBuf> = match fs::read_dir(folder) {
            Ok(entries) => entries
                .flatten()
                .map(|entry| entry.path())
                .filter(|path| is_job_file(path))
                .collect(),
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            Err(error) => {
                loaded.broken.push((
                    folder.clone(),
                    format!("cannot read {} (`jobs_dir`): {error}", folder.display()),
                ));
                Vec::new()
            }
        };
        paths.sort();
        let mut taken: HashMap<String, PathBuf> = HashMap::new();
        for path in paths {
            let unique = |job: Job| match taken.get(&job.name) {
                Some(first) => Err(bad_input!(
                    "{}: duplicate job name `{}`, which {} already has; rename one",
                    path.display(),
                    job.name,
                    first.display()
                )),
                None => Ok(job),
            };
            match load_file(config, &path).and_then(unique) {
                Ok(job) => {
                    taken.insert(job.name.clone(), path);
                    loaded.jobs.push(job);
                }
                Err(error) => loaded.broken.push((path, format!("{error:#}"))),
            }
        }
        loaded
    }

    pub fn find(&self, name: &str) -> Result<&Job> {
        self.jobs
            .iter()
            .find(|job| job.name == name)
            .ok_or_else(|| {
                let broken: String = self
                    .broken
                    .iter()
                    .map(|(_, cause)| format!("\n{cause}"))
                    .collect();
                bad_input!("there is no job `{name}`; `agent-worker job list` shows them{broken}")
            })
    }
}

/// Whether `path` has a YAML extension and is not hidden. Editors keep their locks and backups in hidden files.
pub fn is_job_file(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml"))
}
