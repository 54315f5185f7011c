//! The tutorial, followed to the letter. `TEST_UPDATE=1` writes what its commands print into it.

use regex::Regex;
use serde_json::json;

use crate::support::model::*;
use crate::support::newcomer::{HOME, Newcomer};
use crate::support::*;

const TUTORIAL: &str = "docs/tutorial.md";

const PROJECT_OF_THEIRS: &str = r#"
mkdir -p code/shop/{src,tests}; cd code/shop
printf '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n' >Cargo.toml
printf 'pub fn discounted(cents: u32, percent: u32) -> u32 {\n    cents * (100 - percent) / 100\n}\n' >src/lib.rs
printf '#[test]\nfn a_tenth_off() {\n    assert_eq!(shop::discounted(1000, 10), 900);\n}\n' >tests/prices.rs
echo /target >.gitignore; cargo generate-lockfile --offline --quiet
git init -qb main; git add .; git commit -qm 'Add discounts'"#;

fn night() -> Model {
    let account = |words| call("mcp__worker__journal", words);
    Model::start([
        bash("sed -i 's|cents \\* (100 - percent)|(& + 50)|' src/lib.rs"),
        bash(
            r"printf '#[test]\nfn half_a_cent_rounds_up() {\n    assert_eq!(shop::discounted(5, 10), 5);\n}\n' >tests/rounding.rs",
        ),
        bash("cargo test"),
        account(
            json!({ "summary": "Prices were cut off. They now round half up.", "verified": ["cargo test"] }),
        ),
        say("Done."),
        account(
            json!({ "summary": "Nothing is changed yet.", "needs_human": "What is the highest discount?" }),
        ),
        say("Done."),
        bash("sed -i 's/- percent/- percent.min(50)/' src/lib.rs"),
        bash(
            r"printf '#[test]\nfn half_off_at_most() {\n    assert_eq!(shop::discounted(100, 80), 50);\n}\n' >tests/cap.rs",
        ),
        bash("cargo test"),
        account(json!({ "summary": "A discount is now 50% at most.", "verified": ["cargo test"] })),
        say("Done."),
    ])
}

/// Less what differs from one night to the next.
fn masked(text: &str) -> String {
    let masks = [
        r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:\d\d)?",
        r"\b[0-9a-f]{7,40}\b",
        r"\b\d+(ms|s|m)\b",
        r"pid \d+",
        r"(?m) +$",
    ];
    masks.iter().fold(text.to_owned(), |text, mask| {
        Regex::new(mask)
            .unwrap()
            .replace_all(&text, "")
            .into_owned()
    })
}

/// Each command of a `console` block, with its output.
fn steps(page: &str) -> Vec<&str> {
    let blocks = page
        .split("```console\n$ ")
        .skip(1)
        .map(|rest| rest.split("\n```").next().unwrap());
    blocks.flat_map(|block| block.split("\n$ ")).collect()
}

mod needs_bubblewrap_and_dpkg_and_systemd_and_cgroup {
    use super::*;

    #[test]
    #[ignore = "needs root, dpkg-dev, bubblewrap, systemd and a cgroup: run scripts/test.sh"]
    fn a_newcomer_follows_the_tutorial_from_the_package_to_landed_commits() {
        let Some(newcomer) = Newcomer::arrives("a_newcomer_follows_the_tutorial", night) else {
            return;
        };
        newcomer.types(".", PROJECT_OF_THEIRS);
        let read = |path: &str| std::fs::read_to_string(format!("{PROJECT}/{path}")).unwrap();
        let page = read(TUTORIAL);
        let (mut rewritten, mut rest) = (String::new(), &page[..]);
        for step in steps(&page) {
            let command = step.lines().next().unwrap();
            let output = newcomer.types("code/shop", command).replace(HOME, "~");
            if command == "agent-worker init" {
                newcomer.leads_the_cli_to_the_model();
            }
            newcomer.sleeps();
            let (before, after) = rest.split_once(&format!("$ {step}")).unwrap();
            let real = format!("{command}\n{output}");
            let is_still_true = masked(real.trim_end()) == masked(step);
            rewritten += &format!(
                "{before}$ {}",
                if is_still_true { step } else { real.trim_end() }
            );
            rest = after;
        }
        assert_file_is(TUTORIAL, &(rewritten + rest));

        let (page, readme) = (read(TUTORIAL), read("README.md"));
        assert!(steps(&readme).len() > 3);
        for step in steps(&readme) {
            assert!(
                steps(&page).contains(&step),
                "the tutorial does not have this of the README:\n{step}"
            );
        }
        assert_has(
            &newcomer.types("code/shop", "agent-worker runs --json"),
            r#""hosts": {"#,
        );
        assert_has(
            &newcomer.types("code/shop", "git status --short; cargo test --offline"),
            "half_off_at_most ... ok",
        );
    }
}
