//! Taking what looks like a secret out of a transcript's text, before any of it goes to a tracker.

use std::sync::LazyLock;

use regex::Regex;

use crate::config::{Config, secrets};
use crate::process::redact::Redactor;

/// The group of each pattern, if it has one, is what leads up to the secret, and stays.
const PATTERNS: [&str; 7] = [
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)",
    r"\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|ntn_|secret_|xox[a-z]-|npm_|hf_|AIza)[A-Za-z0-9_-]{12,}",
    r"\b(?:A[KS]IA[A-Z0-9]{16}|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
    r"(://[^\s/:@]*:|hooks\.slack\.com/services/|/api/webhooks/)(?:[^\s/@]+@|[A-Za-z0-9]+/[A-Za-z0-9/_-]{20,})",
    r"(\bcurl\b[^\n]*\s(?:-u|--user)\s*[^\s:]+:|\bmysql\w*\b[^\n]*\s-p)\S+",
    r"(?i)(\b(?:bearer|basic)\s+)[a-z0-9._~+/=-]{16,}",
    r#"(?i)((?:password|passwd|passphrase|secret|token|apikey|credential|[_-](?:key|pass|pwd)\b)[a-z_]*["'*]*(?:\s*[=:]\**\s*|\s+is\s+)|--(?:password|token)\s+)(?:"[^"\n]+"|'[^'\n]+'|[^\s"']{6,})"#,
];

static LOOKALIKES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    PATTERNS
        .iter()
        .filter_map(|pattern| Regex::new(pattern).ok())
        .collect()
});

pub struct Scrubber(Redactor);

impl Scrubber {
    pub fn new(config: &Config) -> Self {
        Self(Redactor::new(
            config
                .withheld_names()
                .into_iter()
                .filter_map(secrets::read),
        ))
    }

    pub fn clean(&self, text: &str) -> String {
        LOOKALIKES.iter().fold(self.0.text(text), |text, pattern| {
            pattern.replace_all(&text, "${1}[redacted]").into_owned()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_secret_goes_and_plain_text_stays() {
        let (scrubber, secret) = (Scrubber(Redactor::new([""; 0])), "MADEUP0123456789");
        for form in [
            "-----BEGIN RSA PRIVATE KEY-----\n@",
            "ghp_@",
            "AKIA@",
            "STRIPE_KEY=@",
            "DB_PASS=@",
            "**Password:** @",
            "curl -s -u admin:@ x",
            "mysql -u root -p@",
            "postgres://app:@\u{40}db/x",
            "Authorization: Bearer @",
            "export DB_PASSWORD='@ and more'",
            r#"{"apiKey": "@"}"#,
        ] {
            let cleaned = scrubber.clean(&form.replacen('@', secret, 1));
            assert!(
                cleaned.contains("[redacted]") && !cleaned.contains(secret),
                "{cleaned}"
            );
        }
        let plain = "The task-runner's token count is fine; see http://localhost:8080/a/b.";
        assert_eq!(scrubber.clean(plain), plain);
    }
}
