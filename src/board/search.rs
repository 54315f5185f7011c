//! Which tasks the list shows.

use serde::Deserialize;

use super::address;
use super::fate::Fate;
use crate::model::task::Stage;
use crate::store::KnownTask;

/// A row of the list.
pub struct Listed {
    pub task: KnownTask,
    pub workplace: Option<String>,
    pub fate: Option<Fate>,
    /// Empty unless words are searched for.
    pub text: String,
}

/// A form sends an empty value for a filter that is not set.
#[derive(Deserialize, Default)]
#[serde(default)]
pub struct Search {
    /// Words, each of which has to be in the title, the text or the id. `#12` is the task of that number alone.
    pub q: String,
    pub workplace: String,
    pub fate: String,
    pub status: Option<Stage>,
    pub page: usize,
}

impl Search {
    pub fn address(&self, status: Option<Stage>) -> String {
        let status = status.map(|status| status.to_string()).unwrap_or_default();
        let mut query = vec![("q", &*self.q)];
        let filters = [
            ("workplace", &*self.workplace),
            ("fate", &self.fate),
            ("status", &status),
        ];
        query.extend(filters.into_iter().filter(|(_, value)| !value.is_empty()));
        address("/tasks", &query)
    }

    pub fn has_words(&self) -> bool {
        !self.q.trim().is_empty()
    }

    /// Whether the task passes all but the filter by stage.
    pub fn finds(&self, listed: &Listed) -> bool {
        let task = &listed.task;
        let all = format!("{} {} {}", task.id, task.title, listed.text).to_lowercase();
        let has = |word: &str| match word.strip_prefix('#') {
            Some(number) if number.parse::<u64>().is_ok() => {
                task.id.rsplit('#').next() == Some(number)
            }
            _ => all.contains(word),
        };
        let passes = |filter: &String, value: Option<String>| {
            filter.is_empty() || value.as_ref() == Some(filter)
        };
        self.q.to_lowercase().split_whitespace().all(has)
            && passes(&self.workplace, listed.workplace.clone())
            && passes(&self.fate, listed.fate.map(|fate| fate.to_string()))
    }
}
