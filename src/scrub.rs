//! Removing secrets and local paths from a session's text before it leaves the machine: entries, receipts, proposals,
//! commits, pull requests and notifications. Text that a person wrote is not scrubbed.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::config::{Config, secrets};
use crate::model::journal::Entry;
use crate::model::run::Run;
use crate::model::text::pattern;
use crate::process::redact::Redactor;
use crate::tracker::{Audience, Tracker};

const MARK: &str = "[redacted]";

/// Patterns for secrets. The group `lead` is kept. The whole match is kept if its group `maybe` looks like ordinary
/// words. A line may already be truncated, so `…` ends a secret just as its closing delimiter would.
const PATTERNS: [&str; 9] = [
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----.*?(?:-----END [A-Z ]*-----|$)",
    r"\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|ntn_|secret_|xox[a-z]-|npm_|hf_|AIza)(?<maybe>[A-Za-z0-9_-]{12,})",
    r"\b(?:A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    // Digits and a slash after the colon are a port and a path.
    r"(?<lead>://[^\s/:@]*:)(?:[^\s/@]+|\d*[^\s/@\d][^\s@]*)[@…]",
    r"(?<lead>hooks\.slack\.com/services/|/api/webhooks/)[A-Za-z0-9]+/[A-Za-z0-9/_-]{20,}",
    r"(?<lead>\bcurl\b[^\n]*?\s(?:-u|--user)\s*[^\s:]+:|\bmysql\w*\b[^\n]*?\s-p)\S+",
    r"(?i)(?<lead>\b(?:bearer|basic)\s+)(?<maybe>[a-z0-9._~+/=-]{16,})",
    r#"(?i)(?<lead>(?:password|passwd|passphrase|secret|token|apikey|credential|[_-](?:key|pass|pwd)\b)[a-z_]*["'*]*\s*=\s*|--(?:password|token)\s+)(?:"[^"\n]+["…]|'[^'\n]+['…]|[^\s"']{6,})"#,
    r#"(?i)(?<lead>(?:password|passwd|passphrase|secret|token|apikey|credential|[_-](?:key|pass|pwd)\b)[a-z_]*["'*]*(?:\s*:\**\s*|\s+is\s+))(?:"[^"\n]+["…]|'[^'\n]+['…]|(?<maybe>[^\s"']{6,}))"#,
];

/// Skipping an invalid pattern would let secrets through, so this panics instead, which fails this file's tests.
static SECRET_REGEXES: LazyLock<[Regex; PATTERNS.len()]> = LazyLock::new(|| PATTERNS.map(pattern));

#[derive(Default)]
pub struct Scrubber {
    /// `None` leaves every text as it is.
    secrets: Option<Redactor>,
    /// Each local path with its replacement, longest path first.
    paths: Vec<(String, &'static str)>,
}

impl Scrubber {
    pub fn new(config: &Config) -> Self {
        let known = config
            .withheld_names()
            .into_iter()
            .filter_map(secrets::read);
        Self {
            secrets: Some(Redactor::new(known)),
            paths: Vec::new(),
        }
    }

    /// A scrubber for public text, which hides local paths too. Paths in the run's own folder become relative.
    pub fn for_the_public(config: &Config, run: Option<&Run>) -> Self {
        let mut folders = vec![(config.state.path(), "[state]"), (&config.root, "[root]")];
        let home = std::env::home_dir();
        folders.extend(home.as_deref().map(|home| (home, "~")));
        if let Some(run) = run {
            folders.extend([(run.folder(), "."), (&run.workplace, ".")]);
            folders.extend(
                run.given_folders()
                    .map(|folder| (folder.as_path(), "[folder]")),
            );
        }
        let mut paths = Vec::new();
        // Skip `/`, which is part of every path and reveals nothing.
        for (folder, name) in folders
            .into_iter()
            .filter(|(folder, _)| folder.parent().is_some())
        {
            let real = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
            for path in [folder, &real].map(|path| path.display().to_string()) {
                paths.extend((name == ".").then(|| (format!("{path}/"), "")));
                paths.push((path, name));
            }
        }
        paths.sort_by_key(|(path, _)| std::cmp::Reverse(path.len()));
        Self {
            paths,
            ..Self::new(config)
        }
    }

    /// The worker's store has the run's record anyway, so what stays there needs no scrubbing. A tracker that cannot say
    /// who reads it counts as public.
    pub async fn for_tracker(config: &Config, tracker: &dyn Tracker, run: &Run) -> Self {
        match tracker.audience().await.unwrap_or(Audience::Public) {
            Audience::Operator => Self::default(),
            Audience::Team => Self::new(config),
            Audience::Public => Self::for_the_public(config, Some(run)),
        }
    }

    pub fn clean(&self, text: &str) -> String {
        let Some(secrets) = &self.secrets else {
            return text.to_owned();
        };
        let mut text = secrets.text(text);
        for (path, name) in &self.paths {
            text = with_path_replaced(&text, path, name);
        }
        for pattern in SECRET_REGEXES.iter() {
            text = pattern.replace_all(&text, replacement).into_owned();
        }
        text
    }

    pub fn entry(&self, entry: Entry) -> Entry {
        Entry {
            title: self.clean(&entry.title),
            body: self.clean(&entry.body),
            ..entry
        }
    }

    pub fn hides_paths(&self) -> bool {
        !self.paths.is_empty()
    }
}

/// Replaces `path` with `name` where it is a whole path or the start of one, but not inside a longer name.
fn with_path_replaced(text: &str, path: &str, name: &str) -> String {
    let is_in_a_name = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
    let mut replaced = String::new();
    let mut rest = 0;
    for (start, _) in text.match_indices(path) {
        let end = start + path.len();
        let goes_on = !path.ends_with('/') && text[end..].starts_with(is_in_a_name);
        if !goes_on && !text[..start].ends_with(is_in_a_name) {
            replaced.extend([&text[rest..start], name]);
            rest = end;
        }
    }
    replaced + &text[rest..]
}

fn replacement(found: &Captures<'_>) -> String {
    if found
        .name("maybe")
        .is_some_and(|maybe| reads_as_words(maybe.as_str()))
    {
        return found[0].to_owned();
    }
    let lead = found.name("lead").map_or("", |lead| lead.as_str());
    format!("{lead}{MARK}")
}

/// Whether `text` is ordinary words, like "refreshed." or `npm_config_registry`. A key has digits,
/// or capitals within a word.
fn reads_as_words(text: &str) -> bool {
    text.split(|c: char| c.is_ascii_punctuation()).all(|word| {
        let is_all_capitals = word.chars().all(char::is_uppercase);
        let is_a_word =
            word.chars().all(char::is_alphabetic) && word.chars().skip(1).all(char::is_lowercase);
        is_a_word || is_all_capitals
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_secret_goes_and_plain_text_stays() {
        let scrubber = Scrubber {
            secrets: Some(Redactor::new([""; 0])),
            paths: Vec::new(),
        };
        let secret = "MADEUP0123456789";
        for form in [
            "-----BEGIN RSA PRIVATE KEY-----\n@",
            "ghp_@",
            "AKIA@",
            "-----BEGIN PGP PRIVATE KEY BLOCK-----\n@",
            "curl -u a:@ x && curl -u b:other y",
            "mysql -p@ db; find . -print",
            "postgres://app:a/@\u{40}db/x",
            "STRIPE_KEY=@",
            "DB_PASS=@",
            "**Password:** @",
            "curl -s -u admin:@ x",
            "mysql -u root -p@",
            "postgres://app:@\u{40}db/x",
            "Authorization: Bearer @",
            "export DB_PASSWORD='@ and more'",
            "postgres://app:@…",
            "password: \"@ and…",
            r#"{"apiKey": "@"}"#,
        ] {
            let cleaned = scrubber.clean(&form.replacen('@', secret, 1));
            assert!(
                cleaned.contains("[redacted]") && !cleaned.contains(secret),
                "{cleaned}"
            );
        }
        for plain in [
            "See http://localhost:3000/api/v1/users/profile/settings/\u{40}me.",
            "The task-runner's token count is fine; see http://localhost:8080/a/b.",
            "The token is refreshed, and the secret is `GITHUB_TOKEN`. Password: Required.",
            "It reads npm_config_registry, and has basic authentication-headers.",
        ] {
            assert_eq!(scrubber.clean(plain), plain);
        }
    }
}
