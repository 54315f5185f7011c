//! Finding keys among the lines that a change adds.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::difference;
use crate::git::Repository;
use crate::git::merge::Difference;
use crate::git::patch::PatchReader;
use crate::model::change::Part;
use crate::model::text::pattern;

const MAX_NAMED_FILES: usize = 20;

/// The shapes of well-known keys. They are stricter than those of `scrub`, since a match refuses a pull request, and
/// code is full of words such as `secret_key`.
const SHAPES: [&str; 8] = [
    r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]|[\w-]+: [^\n]*)*[A-Za-z0-9+/]{40,}",
    r"gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60,}|glpat-[\w-]{20,}",
    r"sk-(?:ant|proj|svcacct)-[\w-]{40,}|sk-[A-Za-z0-9]{48}",
    r"[sr]k_live_[A-Za-z0-9]{20,}",
    r"xox[abprs]-[0-9]{8,}-[A-Za-z0-9-]{10,}|hooks\.slack\.com/services/T\w+/B\w+/[A-Za-z0-9]{24}",
    r"npm_[A-Za-z0-9]{36}|hf_[A-Za-z0-9]{34}|ntn_[A-Za-z0-9]{40,}|pypi-AgE[\w-]{50,}",
    r"AIza[\w-]{35}",
    r"A[KS]IA[A-Z2-7]{16}",
];

// Unicode's word characters would make the expression slow to compile and to run.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    let shapes = SHAPES.join("|").replace(r"\w", "[[:word:]]");
    pattern(&shapes)
});

/// The files to which the part adds a key. One that only an earlier commit has is named with that commit.
pub async fn secrets_of(repository: &Repository, part: &Part) -> Result<BTreeSet<String>> {
    let mut files = files_with_new_keys(repository, difference(part)).await?;
    let mut named = files.clone();
    for commit in part
        .commits
        .iter()
        .filter(|commit| commit.tree != part.result)
    {
        let so_far = Difference {
            from: &part.start,
            to: &commit.tree,
        };
        for file in files_with_new_keys(repository, so_far).await? {
            if files.insert(file.clone()) {
                named.insert(format!(
                    "{file} (only in an earlier commit of its own, which a squash leaves out)"
                ));
            }
        }
    }
    Ok(named.into_iter().take(MAX_NAMED_FILES).collect())
}

/// A key that merely moves is not new.
pub async fn files_with_new_keys(
    repository: &Repository,
    Difference { from, to }: Difference<'_>,
) -> Result<BTreeSet<String>> {
    if from == to {
        return Ok(BTreeSet::new());
    }
    let patch = repository.temporary_patch(from, to).await?;
    let mut added = BTreeSet::new();
    let mut removed = HashSet::new();
    for piece in PatchReader::open(patch.path())? {
        let edit = piece?.change;
        let path = edit.path.to_string_lossy();
        added.extend(keys_in(&edit.added).map(|key| (key, path.to_string())));
        removed.extend(keys_in(&edit.removed));
        // A patch may be gigabytes long, and other work shares this thread.
        tokio::task::consume_budget().await;
    }
    added.retain(|(key, _)| !removed.contains(key));
    Ok(added.into_iter().map(|(_, path)| path).collect())
}

fn keys_in(text: &str) -> impl Iterator<Item = String> {
    let starts_a_word = |start: usize| {
        let before = &text[..start];
        before.ends_with(r"\n") || !before.ends_with(|c: char| c.is_ascii_alphanumeric())
    };
    let found = KEY
        .find_iter(text)
        .filter(move |key| starts_a_word(key.start()));
    // AWS's manuals end their made-up keys so.
    found
        .map(|key| key.as_str().to_owned())
        .filter(|key| !key.ends_with("EXAMPLE"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_a_known_shape_is_found_and_code_about_keys_is_not() {
        let made_up = "MADEUP234567".repeat(6);
        for start in [
            "ghp_",
            r"first line\nghp_",
            "sk-ant-api03-",
            "sk_live_",
            "AKIA",
            "-----BEGIN RSA PRIVATE KEY-----\n",
        ] {
            assert_eq!(
                keys_in(&format!("key = \"{start}{made_up}\"")).count(),
                1,
                "{start}"
            );
        }
        for code in [
            "secret_key_base64 = env('npm_package_version2')",
            ".sk-circle-bounce1-delay-animation-keyframes-for-the-spinner {}",
            "if text.starts_with(\"-----BEGIN PRIVATE KEY-----\") {}",
            "AKIAIOSFODNN7EXAMPLE",
            &format!("data:image/png;base64,xAKIA{made_up}"),
        ] {
            assert_eq!(keys_in(code).count(), 0, "{code}");
        }
    }
}
