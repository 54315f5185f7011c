//! Comparing output with a file in the project. `TEST_UPDATE=1 scripts/test.sh` rewrites those
//! files.

use std::fs;
use std::path::Path;

use regex::Regex;

use super::{PROJECT, World};

#[track_caller]
pub fn assert_file_is(path: &str, content: &str) {
    let path = Path::new(PROJECT).join(path);
    if std::env::var_os("TEST_UPDATE").is_some() {
        fs::create_dir_all(path.parent().unwrap())
            .and_then(|()| fs::write(&path, content))
            .unwrap();
    }
    let saved = fs::read_to_string(&path).unwrap_or_default();
    assert!(
        saved == content,
        "{} is out of date; if this is right, run TEST_UPDATE=1 scripts/test.sh:\n{content}",
        path.display()
    );
}

impl World {
    /// What these commands print and exit with, less what differs from one run of the test to the
    /// next.
    pub fn transcript(&self, lines: &[&str]) -> String {
        let ran = |line: &&str| {
            let ran = self.run(line);
            format!(
                "$ agent-worker {line}\n{}{}[exit {}]\n\n",
                ran.stdout,
                ran.stderr,
                ran.code.unwrap()
            )
        };
        let text = lines.iter().map(ran).collect::<String>().replace(
            self.path("")
                .file_name()
                .unwrap()
                .to_str()
                .unwrap()
                .split_once("'s")
                .unwrap()
                .1,
            "",
        );
        let masks = [
            (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "UUID"),
            (r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?Z?", "TIME"),
            (r"\d{4}-\d\d-\d\d", "DATE"),
            (r"\b[0-9a-f]{8}\b", "RUN"),
            (r"\b[0-9a-f]{7}\b", "COMMIT"),
            (r"\b(\d+ms|\d+s|\d+h \d+m)\b", "SPAN"),
            (r" \d{10}\n", " SECONDS\n"),
            (r#""?/[^ ]*it's"#, "HOME"),
            (r"(\S) {2,}", "$1  "),
        ];
        masks.iter().fold(text, |text, (pattern, mask)| {
            Regex::new(pattern)
                .unwrap()
                .replace_all(&text, *mask)
                .into_owned()
        })
    }
}
