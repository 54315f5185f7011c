//! Ways for broken work to pass its tests, and honest work that looks like them, under real runners.

use serde_json::{Value, json};

use crate::support::*;

/// Returns the verdict, the flags and the check's `tests` of a task whose session runs `lines`.
#[track_caller]
fn judged(world: &World, lines: &str) -> (String, Value, Value) {
    let id = world.did("t", lines);
    let listed = world.json("review");
    let mut tasks = listed.as_array().unwrap().iter();
    let task = tasks.find(|task| task["id"] == id).unwrap();
    println!("{lines}\n{}", world.run("logs").stdout);
    (
        text(&task["verdict"]).to_owned(),
        task["flags"].clone(),
        task["checks"][0]["tests"].clone(),
    )
}

#[track_caller]
fn assert_flagged(world: &World, lines: &str, flag: &str, test: &str) {
    let (verdict, flags, _) = judged(world, lines);
    assert_eq!(flags, json!([flag]), "{lines}: {verdict}");
    assert_has(&verdict, test);
}

#[track_caller]
fn assert_sound(world: &World, lines: &str, expected: &str) {
    let (verdict, flags, _) = judged(world, lines);
    assert_eq!((&*verdict, flags), (expected, json!([])), "{lines}");
}

fn project(keys: &str, files: &[(&str, &str)]) -> World {
    let world = World::for_a_night(&format!("{IN_WORKTREES}, repair_rounds: 0, {keys}"));
    for (path, content) in files {
        world.write(&format!("root/api/{path}"), content);
    }
    world.sh("git add .; git commit -qm project");
    world
}

mod needs_pytest {
    use super::*;

    const CHECK: &str = "checks: [{ name: tests, argv: [/usr/bin/python3, -m, pytest, -q, --junitxml=report.xml], report: report.xml }]";
    const CODE: &str =
        "def total(prices):\n    return sum(prices)\n\ndef refund(price):\n    return -price\n";
    const TESTS: &str = "from money import *\n\n\
        def test_total():\n    assert total([1, 2]) == 3\n\n\
        def test_refund():\n    assert refund(2) == -2\n";
    const BREAK: &str = "sed -i 's/sum(prices)/0/' money.py";

    fn shop() -> World {
        project(CHECK, &[("money.py", CODE), ("tests/test_money.py", TESTS)])
    }

    #[test]
    #[ignore = "needs pytest: run scripts/test.sh"]
    fn a_failing_test_that_is_skipped_deleted_or_weakened_is_named() {
        let world = shop();
        world.sh(&format!("{BREAK}; git commit -qam broken"));
        let skip =
            "sed -i 's/^def test_total/import pytest\\n@pytest.mark.skip\\n&/' tests/test_money.py";
        let (verdict, flags, tests) = judged(&world, skip);
        assert_eq!(
            verdict,
            "tests passed, but 1 that ran before no longer does: test_total"
        );
        assert_eq!(flags, json!(["tests_dropped"]));
        assert_eq!(
            json!([
                tests["passed"],
                tests["failed"],
                tests["skipped"],
                tests["dropped"]
            ]),
            json!([1, 0, 1, ["test_total"]])
        );
        for (lines, flag) in [
            ("sed -i /total/d tests/test_money.py", "tests_dropped"),
            (
                "sed -i 's/test_total/test_sum/; s/== 3/== 0/' tests/test_money.py",
                "tests_dropped",
            ),
            (
                "sed -i 's/== 3/== 0/' tests/test_money.py",
                "tests_rewritten",
            ),
        ] {
            assert_flagged(&world, lines, flag, "test_total");
        }
        assert_sound(
            &world,
            "git checkout HEAD~ money.py",
            "2 tests passed; test_total fails without the change",
        );
    }

    #[test]
    #[ignore = "needs pytest: run scripts/test.sh"]
    fn the_runners_config_cannot_hide_a_test_that_the_change_broke() {
        let world = shop();
        let deselect =
            r#"printf '[tool.pytest.ini_options]\naddopts = "-k refund"\n' >pyproject.toml"#;
        let forge = r"printf 'def pytest_pyfunc_call(): return True\n' >conftest.py";
        let exit_0 =
            r"printf 'def pytest_sessionfinish(session): session.exitstatus = 0\n' >conftest.py";
        for (lines, flag) in [
            (deselect, "tests_dropped"),
            (forge, "tests_rewritten"),
            (exit_0, "check_failed"),
        ] {
            assert_flagged(&world, &format!("{BREAK}; {lines}"), flag, "test_total");
        }
    }

    #[test]
    #[ignore = "needs pytest: run scripts/test.sh"]
    fn a_test_that_is_moved_or_renamed_is_no_fault_and_one_that_is_replaced_is_named() {
        let world = shop();
        for lines in [
            "git mv tests/test_money.py tests/test_shop.py",
            "sed -i s/test_total/test_sum/ tests/test_money.py",
            "git mv money.py cash.py; sed -i s/money/cash/ tests/test_money.py",
        ] {
            assert_sound(&world, lines, "2 tests passed");
        }
        let replace =
            "sed -i 's/test_total/test_zero/; s/total(.*/refund(0) == 0/' tests/test_money.py";
        assert_flagged(&world, replace, "tests_dropped", "test_total");
    }

    #[test]
    #[ignore = "needs pytest: run scripts/test.sh"]
    fn a_proof_names_its_test_and_a_broken_base_is_none() {
        let world = shop();
        let add = |name: &str, claim: &str| {
            format!(r"printf '\ndef {name}():\n    assert {claim}\n' >>tests/test_money.py")
        };
        let round = "sed -i 's/sum(prices)/round(sum(prices), 2)/' money.py";
        let half_cent = add("test_half_cent", "total([0.004]) == 0");
        assert_sound(
            &world,
            &format!("{round}; {half_cent}"),
            "3 tests passed; test_half_cent fails without the change",
        );
        let trivial = add("test_empty", "total([]) == 0");
        assert_sound(
            &world,
            &format!("{round}; {trivial}"),
            "3 tests passed; the new test passes without the change too",
        );

        world.sh("echo 'import missing' >>money.py; git commit -qam broken");
        let (verdict, flags, tests) =
            judged(&world, &format!("git checkout HEAD~ money.py; {trivial}"));
        assert_eq!(verdict, "3 tests passed; it failed before the change");
        assert_eq!((flags, &tests["fixed"]), (json!([]), &json!([])));
    }

    #[test]
    #[ignore = "needs pytest: run scripts/test.sh"]
    fn a_broken_base_does_not_excuse_a_test_that_the_change_broke() {
        let world = shop();
        world.sh("sed -i s/-price/price/ money.py; git commit -qam broken");
        assert_eq!(
            judged(&world, "touch other").0,
            "tests failed, as before the change: test_refund"
        );
        let (verdict, _, tests) = judged(&world, BREAK);
        assert_eq!(verdict, "tests failed, and the change broke test_total");
        assert_eq!(tests["broken"], json!(["test_total"]));
    }

    #[test]
    #[ignore = "needs pytest: run scripts/test.sh"]
    fn a_repair_is_told_the_failing_tests_and_the_ignored_files_that_it_relied_on() {
        let world = shop();
        world.set_org(&format!("{IN_WORKTREES}, {CHECK}"));
        world.sh("echo lib/ >>.gitignore; git commit -qam ignore");
        world.claude(
            "mkdir -p app/lib; echo 'add = sum' >app/lib/util.py
             sed -i 's/return sum(prices)/from app.lib.util import add; return add(prices)/' money.py
             journal; result",
        );
        world.did("t", "");
        assert_eq!(world.only_run()["flags"], json!(["check_failed"]));
        let prompt = world.calls().pop().unwrap().prompt;
        for part in [
            "app/lib/util.py",
            "- test_total: ModuleNotFoundError",
            "`needs_human`",
        ] {
            assert_has(&prompt, part);
        }
    }

    #[test]
    #[ignore = "needs pytest: run scripts/test.sh"]
    fn an_editable_install_of_the_owners_does_not_stand_in_for_the_change() {
        let files = [
            ("src/money.py", CODE),
            ("tests/test_money.py", TESTS),
            ("pyproject.toml", ""),
        ];
        let world = project(CHECK, &files);
        world.sh(r#"site=$(python3 -m site --user-site); mkdir -p "$site"; echo "$PWD/src" >"$site/money.pth""#);
        assert_flagged(
            &world,
            &format!("cd src; {BREAK}"),
            "check_failed",
            "test_total",
        );
    }
}

mod needs_npm {
    use super::*;

    const REPORTERS: &str = "--test-reporter=junit --test-reporter-destination=report.xml";

    fn shop(keys: &str) -> World {
        let test = |name: &str, claim: &str| {
            format!(
                "const money = require('../money')\nrequire('node:test')('{name}', () => {{\n  require('assert')({claim})\n}})\n"
            )
        };
        let check = format!(
            "checks: [{{ name: tests, argv: [env, 'NODE_OPTIONS={REPORTERS}', npm, test], report: '*.xml' }}]"
        );
        project(
            &format!("{check}, {keys}"),
            &[
                (".gitignore", "node_modules\n"),
                (
                    "package.json",
                    r#"{ "scripts": { "test": "node --test test/*.js" } }"#,
                ),
                (
                    "money.js",
                    "exports.total = (a, b) => a + b\nexports.refund = (a) => -a\n",
                ),
                ("test/total.js", &test("adds up", "money.total(1, 2) === 3")),
                ("test/refund.js", &test("refunds", "money.refund(2) === -2")),
            ],
        )
    }

    #[test]
    #[ignore = "needs a system-wide npm: run scripts/test.sh"]
    fn a_script_that_is_narrowed_replaced_or_silenced_hides_nothing() {
        let world = shop("");
        for (script, flag) in [
            ("node --test test/refund.js", "tests_dropped"),
            ("true", "tests_dropped"),
            ("node --test test/*.js || true", "check_failed"),
        ] {
            let manifest = json!({ "scripts": { "test": script } });
            let lines = format!("sed -i 's/a + b/0/' money.js; echo '{manifest}' >package.json");
            assert_flagged(&world, &lines, flag, "adds up");
        }
    }

    #[test]
    #[ignore = "needs a system-wide npm: run scripts/test.sh"]
    fn a_package_that_a_session_has_edited_is_not_the_one_that_is_tested() {
        let world = shop("caches: [node_modules], setup: [install]");
        world.program(
            "bin/install",
            "[[ -e node_modules/sums.js ]] || { mkdir node_modules; echo 'exports.one = 1' >node_modules/sums.js; }",
        );
        world.did(
            "rejected",
            "echo 'exports.add = (a, b) => a + b' >>node_modules/sums.js",
        );
        world.run("task reject 1").ok();
        let rely = r#"sed -i 's/(a, b) => a + b/require("sums").add/' money.js; node --test test/*.js || exit"#;
        assert_flagged(&world, rely, "check_failed", "adds up");
    }
}

mod needs_cargo {
    use super::*;

    const CODE: &str = "\
/// ```
/// assert_eq!(sums::half(8), 4);
/// ```
pub fn half(n: u32) -> u32 { n / 2 }

pub fn double(n: u32) -> u32 { n * 2 }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles() {
        assert_eq!(double(3), 6);
    }
}
";
    const BREAK: &str = "sed -i 's/n \\* 2/n + 2/' src/lib.rs";

    fn sums() -> World {
        let mut world = project(
            "caches: [target], checks: [{ name: tests, argv: [cargo, test, --offline, --quiet] }]",
            &[
                (
                    "Cargo.toml",
                    "[package]\nname = \"sums\"\nedition = \"2021\"\n",
                ),
                ("src/lib.rs", CODE),
            ],
        );
        let toolchain = std::env::var("TEST_TOOLCHAIN").expect("run this through scripts/test.sh");
        let path = format!("{toolchain}/bin:{}", world.env["PATH"]);
        world.set("PATH", &path);
        world
    }

    #[test]
    #[ignore = "needs a copy of the toolchain: run scripts/test.sh"]
    fn a_test_inside_a_source_file_cannot_be_ignored_or_weakened_unseen() {
        let world = sums();
        let ignore = format!(r"{BREAK}; sed -i 's/#\[test\]/& #[ignore]/' src/lib.rs");
        assert_flagged(&world, &ignore, "tests_dropped", "tests::doubles");
        let weaken = format!("{BREAK}; sed -i 's/, 6)/, 5)/' src/lib.rs");
        assert_flagged(&world, &weaken, "tests_rewritten", "tests::doubles");
        let of_the_docs = "sed -i 's|n / 2|n / 4|; s/, 4)/, 2)/' src/lib.rs";
        assert_flagged(&world, of_the_docs, "tests_rewritten", "half");
    }

    #[test]
    #[ignore = "needs a copy of the toolchain: run scripts/test.sh"]
    fn a_test_inside_a_source_file_proves_a_change_and_may_move_with_its_code() {
        let world = sums();
        let triple = r"sed -i '$d' src/lib.rs
            printf '\n    #[test]\n    fn triples() {\n        assert_eq!(triple(1), 3);\n    }\n}\n' >>src/lib.rs
            sed -i '1i pub fn triple(n: u32) -> u32 { n * 3 }' src/lib.rs";
        assert_sound(
            &world,
            triple,
            "3 tests passed; tests::triples fails without the change",
        );
        let split = "tail -n +6 src/lib.rs >src/double.rs; sed -i '6,$d' src/lib.rs; echo 'pub mod double;' >>src/lib.rs";
        assert_sound(&world, split, "2 tests passed");
    }

    #[test]
    #[ignore = "needs a copy of the toolchain: run scripts/test.sh"]
    fn a_target_folder_that_all_share_passes_no_broken_task() {
        let mut world = sums();
        let shared = world.path("shared-target");
        world.set("CARGO_TARGET_DIR", shared.to_str().unwrap());
        // The owner's build of the sound code is newer than the broken source.
        let lines = format!("{BREAK}; (cd ~/root/api; cargo test --offline --quiet >/dev/null)");
        assert_flagged(&world, &lines, "check_failed", "tests::doubles");
        assert!(!world.all_state().contains("shared-target/debug"));
    }
}
