//! A cache of the trees on which a workplace's checks passed, so that tasks with the same start check it only once.
//!
//! A failure is never cached, since an outage may have caused it.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::evidence::CheckOutcome;
use super::report::TestReport;
use crate::files::{create_folder, entries, hashed_name, read_json, write_plain};
use crate::model::check::Judgement;
use crate::model::ids::ObjectId;
use crate::model::terms::{Check, Terms};

const MAX_KEPT: usize = 50;

/// One cache entry. Losing an entry only costs time, so I/O errors are ignored.
pub struct CachedPass(PathBuf);

#[derive(Serialize, Deserialize)]
struct Stored {
    report: Option<TestReport>,
}

impl CachedPass {
    /// `place` is the workplace's subfolder of the org's checks folder.
    pub fn of(place: &Path, tree: &ObjectId, check: &Check, terms: &Terms) -> Self {
        let conditions = format!("{tree} {check:?} {:?} {:?}", terms.setup, terms.sandbox);
        Self(
            place
                .join("passes")
                .join(hashed_name(conditions.as_bytes())),
        )
    }

    pub fn get(&self) -> Option<CheckOutcome> {
        let Stored { report } = read_json(&self.0).ok()??;
        Some(CheckOutcome {
            report,
            ..CheckOutcome::new(Judgement::Passed, "")
        })
    }

    pub fn put(&self, outcome: &CheckOutcome) {
        let folder = self.0.parent().unwrap_or(&self.0);
        fs::remove_file(&self.0).ok();
        if outcome.has_passed()
            && let Ok(json) = serde_json::to_vec(&Stored {
                report: outcome.report.clone(),
            })
        {
            create_folder(folder)
                .and_then(|()| write_plain(&self.0, json))
                .ok();
        }
        let mut all: Vec<PathBuf> = entries(folder).collect();
        all.sort_by_cached_key(|path| path.metadata().and_then(|file| file.modified()).ok());
        for path in all.iter().rev().skip(MAX_KEPT) {
            fs::remove_file(path).ok();
        }
    }
}
