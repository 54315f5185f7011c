//! Keeping the secrets that a child was given out of what it prints.

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use aho_corasick::{AhoCorasick, MatchKind};

use super::environment::{Environment, SECRETS_VAR};
use super::sandbox::{CLAUDE_FOLDER, login};

const MARK: &[u8] = b"[redacted]";
/// A shorter value is no real token, and would match ordinary text.
pub(super) const MIN_SECRET_BYTES: usize = 8;

#[derive(Default)]
pub struct Redactor(Mutex<Secrets>);

#[derive(Default)]
struct Secrets {
    all: Vec<Vec<u8>>,
    finder: Option<AhoCorasick>,
}

impl Redactor {
    /// For the secrets that the worker gave this process, or the one that started it.
    pub fn of_this_child() -> Self {
        let redactor = Self::of(&Environment::inherited());
        if let Some(copy) = login::read(&Path::new(CLAUDE_FOLDER).join(login::FILE)) {
            redactor.add(login::access_tokens(&copy));
        }
        redactor
    }

    /// For the secrets that a child with this `environment` is given. A keeper does not see a helper's output, so the
    /// code that shows or stores that output must redact it.
    pub fn of(environment: &Environment) -> Self {
        let names = environment.get(SECRETS_VAR).unwrap_or_default();
        Self::new(
            names
                .split_whitespace()
                .filter_map(|name| environment.get(name)),
        )
    }

    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let redactor = Self::default();
        redactor.add(secrets);
        redactor
    }

    fn secrets(&self) -> MutexGuard<'_, Secrets> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add(&self, further: impl IntoIterator<Item = impl AsRef<[u8]>>) {
        let mut secrets = self.secrets();
        let further = further.into_iter().map(|secret| secret.as_ref().to_vec());
        secrets
            .all
            .extend(further.filter(|secret| secret.len() >= MIN_SECRET_BYTES));
        let mut builder = AhoCorasick::builder();
        secrets.finder = builder
            .match_kind(MatchKind::LeftmostLongest)
            .build(&secrets.all)
            .ok();
    }

    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.secrets().finder {
            Some(finder) if finder.patterns_len() > 0 && finder.is_match(bytes) => finder
                .replace_all_bytes(bytes, &vec![MARK; finder.patterns_len()])
                .into(),
            _ => bytes.into(),
        }
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }
}
