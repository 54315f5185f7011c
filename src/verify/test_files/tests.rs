use std::time::Duration;

use super::*;

fn swapped(name: &str, code: &str, tests: &str) -> String {
    let language = Language::of(Path::new(name)).unwrap();
    language.parse(code).with_tests_of(&language.parse(tests))
}

#[test]
fn a_rust_file_gets_the_test_items_and_the_examples_of_another_version() {
    let version = |word: &str| {
        format!(
            "//! ```\n//! {word}_crate();\n//! ```\nuse a::{{b}};\n#[cfg(test)]\nuse c::{{{word}}};
impl<T> Größe<T> {{\n    /// Prose.\n    /// ```\n    /// {word}();\n    /// ```\n    fn code() {{ CODE }}\n}}
#[cfg(not(test))]\nfn real() {{ CODE }}
#[tokio::test]\nasync fn loose() {{ {word} }}
#[cfg(test)]\nmod tests {{\n    const TEXT: &str = r#\"\n}}\n\"#; fn {word}() {{}}\n}}\n"
        )
    };
    let new = version("new").replace("CODE", "mended");
    let mixed = swapped("lib.rs", &new, &version("old"));
    assert_eq!(
        mixed
            .replace("\n#[cfg(test)]\nuse c::{old};\n", "")
            .replace('\n', ""),
        version("old")
            .replace("CODE", "mended")
            .replace("#[cfg(test)]\nuse c::{old};", "")
            .replace('\n', "")
    );
    assert!(mixed.contains("use c::{old};"));
}

#[test]
fn test_items_that_only_one_version_has_come_and_go() {
    let with = "fn a() {}\n#[cfg(test)]\nmod tests;\n";
    assert_eq!(swapped("a.rs", with, "fn b() {}"), "fn a() {}\n\n");
    assert_eq!(
        swapped("a.rs", "fn b() {}", with),
        "fn b() {}\n#[cfg(test)]\nmod tests;\n"
    );
}

#[test]
fn only_the_runners_part_of_a_config_or_a_script_is_swapped() {
    for (name, template) in [
        (
            "package.json",
            "\u{feff}{ \"dependencies\": { \"CODE\": \"1\" }, \"scripts\": { \"test\": \"TESTS\" } }",
        ),
        (
            "pyproject.toml",
            "[project]\r\nname = 'CODE'\r\n[tool.pytest.ini_options]\r\naddopts = [\r\n 'TESTS',\r\n]\r\n\r\n[tool.b]\r\nCODE = 1",
        ),
        (
            "Makefile",
            "all: CODE\n\tcc\ntest: all\n\tTESTS\n\nclean:\n\trm CODE\n",
        ),
        (
            "a.py",
            "def a():\n    \"\"\"CODE.\n\n    >>> a()\n    'TESTS'\n    \"\"\"\n    return CODE\n",
        ),
        (
            "a.ts",
            "export const a = CODE\nif (import.meta.vitest) {\n  it('a', () => {\n    TESTS\n  })\n}\nCODE\n",
        ),
    ] {
        let version = |code, tests| template.replace("CODE", code).replace("TESTS", tests);
        assert_eq!(
            swapped(name, &version("new", "new"), &version("old", "old")),
            version("new", "old")
        );
    }
}

#[test]
fn no_text_makes_the_split_panic() {
    let pieces = [
        "#",
        "!",
        "[cfg(test)]",
        "[test]",
        "/// ```\n",
        "//! ```\n",
        "/** ``` */",
        "{",
        "}",
        "{}",
        ";",
        "mod a",
        "fn é",
        "\"",
        "\r\n",
        "\u{feff}",
        ">>> ",
        "\"\"\"",
        "[pytest]\n",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let mut text = || -> String {
        (0..random.usize(..12))
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect()
    };
    for _ in 0..3000 {
        swapped("a.rs", &text(), &text());
    }
    for name in ["a.py", "tox.ini", "package.json"].repeat(20) {
        swapped(name, &text(), &text());
    }
    let deep = "mod a {".repeat(50_000) + &"}".repeat(50_000);
    assert_eq!(swapped("a.rs", &deep, ""), deep);
}

#[test]
fn a_file_is_told_by_its_name_and_by_the_checks_command() {
    let check = Check {
        name: String::new(),
        argv: ["sh", "-c", "./ci/run.sh && mypy app.py"]
            .map(str::to_owned)
            .into(),
        timeout: Duration::ZERO,
        tests: vec!["cases/".to_owned()],
        report: None,
    };
    let classifier = Classifier::new(&check, Path::new("web"));
    let all_are = |kind, paths: &str| {
        paths
            .split(' ')
            .all(|path| classifier.kind_of(path.as_bytes()) == kind)
    };
    assert!(all_are(
        FileRole::Tests,
        "web/cases/a web/tests/a/b web/src/tests.rs web/a.test.ts web/a/b_test.go"
    ));
    assert!(all_are(
        FileRole::Runner,
        "conftest.py web/ci/run.sh web/jest.config.js .cargo/config.toml"
    ));
    assert!(all_are(
        FileRole::Mixed(Language::Python),
        "web/app.py web/testing.py web/test_bed/app.py"
    ));
    assert!(all_are(
        FileRole::Code,
        "cases/a web/api.spec.json web/contest/a"
    ));
}

fn sources(old: &str, new: &str) -> Sources {
    let mut sources = Sources::default();
    sources.add(old, new);
    sources
}

#[test]
fn a_test_that_was_renamed_is_told_from_one_that_was_replaced() {
    let old = "def test_a_b():\n    other()\n\ndef test_a():\n    x = make()\n    assert x\n    assert x.y\n";
    let renamed = sources(old, &old.replace("test_a(", "test_c("));
    assert!(renamed.keeps_all_of("test_a") && renamed.keeps_most_of("test_a"));
    let extended = sources(
        old,
        &old.replace("    assert x.y", "    return\n    assert x.y"),
    );
    assert!(!extended.keeps_all_of("test_a") && extended.keeps_most_of("test_a"));
    let replaced = sources(old, &old.replace("assert x", "assert not x"));
    assert!(!replaced.keeps_most_of("test_a"));
}

#[test]
fn moving_and_adding_are_told_from_any_edit() {
    let old = "from a import x\n\ndef test_a():\n    assert x\n\ndef test_b():\n    pass\n";
    let moved = "from b import x\n\ndef test_b():\n    pass\n\ndef test_c():\n    pass\n\ndef test_a():\n    assert x\n";
    assert!(sources(old, moved).has_only_moved_or_added());
    assert!(
        !sources(old, &moved.replace("    assert", "    return\n    assert"))
            .has_only_moved_or_added()
    );
}
