//! Keeping the secrets that a child was given out of what it prints.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, MatchKind};

use super::environment::{Environment, SECRETS_VAR};

const MARK: &[u8] = b"[redacted]";
/// A shorter value is no real token, and would match ordinary text.
pub(super) const MIN_SECRET_BYTES: usize = 8;

pub struct Redactor(Option<AhoCorasick>);

impl Redactor {
    /// For the secrets that the worker gave this process, or the one that started it.
    pub fn of_this_child() -> Self {
        Self::of(&Environment::inherited())
    }

    /// For the secrets that a child with this `environment` is given. A keeper does not see the
    /// output of a helper, so whoever shows or stores that has to redact it.
    pub fn of(environment: &Environment) -> Self {
        let names = environment.get(SECRETS_VAR).unwrap_or_default();
        Self::new(
            names
                .split_whitespace()
                .filter_map(|name| environment.get(name)),
        )
    }

    pub fn new(secrets: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let secrets = secrets
            .into_iter()
            .filter(|secret| secret.as_ref().len() >= MIN_SECRET_BYTES);
        Self(
            AhoCorasick::builder()
                .match_kind(MatchKind::LeftmostLongest)
                .build(secrets)
                .ok(),
        )
    }

    pub fn bytes<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        match &self.0 {
            Some(secrets) if secrets.patterns_len() > 0 && secrets.is_match(bytes) => secrets
                .replace_all_bytes(bytes, &vec![MARK; secrets.patterns_len()])
                .into(),
            _ => bytes.into(),
        }
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }
}
