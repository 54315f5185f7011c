use std::fs;

use super::*;
use crate::process::redact::Redactor;

fn listed(report: &TestReport) -> Vec<String> {
    let line = |test: &Test| format!("{:?} {}|{}", test.status, test.group, test.name);
    report.tests.iter().map(line).collect()
}

fn junit(xml: &str) -> anyhow::Result<TestReport> {
    let mut report = TestReport::default();
    junit::parse(xml, &mut report.tests)?;
    Ok(report)
}

#[test]
fn junit_gives_each_test_its_status_and_keeps_its_name_text() {
    let report = junit(
        "\u{feff}<?xml version='1.0'?>\r\n<testsuites><testcase name='top &amp; &#27;[2J'/>
         <testsuite name='outer'><testsuite name='inner'>
           <testcase classname='c' name='bad'><failure>went\nwrong</failure><system-out>x</system-out></testcase>
         </testsuite>
         <testcase name='todo'><skipped/><failure/></testcase><testcase name='odd &#0;'><error message='no'/></testcase>
         </testsuite></testsuites>",
    )
    .unwrap();
    assert_eq!(
        listed(&report),
        [
            r"Passed |top & \u{1b}[2J",
            "Failed c inner|bad",
            "Skipped outer|todo",
            "Failed outer|odd &#0;"
        ]
    );
    assert_eq!(report.tests[1].message, "went wrong");
}

#[test]
fn what_is_no_whole_report_is_refused() {
    let deep = "<testsuite>".repeat(100_000);
    let long = format!(
        "<testsuite>{}</testsuite>",
        "<testcase/>".repeat(MAX_TESTS + 1)
    );
    for xml in [
        "",
        "ok",
        "<html/>",
        "<testsuite><testcase name='a'/>",
        "<testsuite></a>",
        &deep,
        &long,
    ] {
        assert!(junit(xml).is_err(), "{}", one_line(xml, 40));
    }
}

#[test]
fn only_plain_files_that_the_check_has_written_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let xml = |name: &str| format!("<testsuite><testcase name='{name}'/></testsuite>");
    fs::create_dir(path("out")).unwrap();
    fs::write(path("out/stale.xml"), xml("stale")).unwrap();
    let time = |name: &str| path(name).metadata().unwrap().modified().unwrap();
    fs::write(path("start"), "").unwrap();
    while time("start") == time("out/stale.xml") {
        fs::write(path("start"), "again").unwrap();
    }
    fs::write(path("out/new.xml"), xml("with secret-token")).unwrap();
    std::os::unix::fs::symlink("out", path("link")).unwrap();

    let read = |pattern| {
        from_files(
            folder.path(),
            pattern,
            &path("start"),
            &Redactor::new(["secret-token"]),
        )
    };
    for pattern in ["out/*.xml", "./out/new.xml", "out/", "**/*.xml"] {
        assert_eq!(
            listed(&read(pattern).unwrap()),
            ["Passed |with [redacted]"],
            "{pattern}"
        );
    }
    assert_eq!(
        read("out/stale.xml").unwrap_err().to_string(),
        "it wrote no out/stale.xml"
    );
    assert!(read("link/new.xml").is_err());
}

#[test]
fn cargos_output_names_its_tests_and_not_what_they_print() {
    let output = "
running 4 tests
test a::passes ... \x1b[32mok\x1b[0m
test a::panics - should panic ... ok
test slow ... ignored, it is slow
test noisy ... a child's line
FAILED

failures:

---- noisy stdout ----
running 1 test
test of_another_program ... ok

failures:
    noisy

test result: FAILED. 2 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out

running 1 test
test src/lib.rs - half (line 12) ... ok

test result: ok. 1 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out
";
    let report = from_console(output).unwrap();
    assert_eq!(
        listed(&report),
        [
            "Passed |a::passes",
            "Passed |a::panics",
            "Skipped |slow",
            "Failed |noisy",
            "Passed |src/lib.rs - half"
        ]
    );
    let short: Vec<&str> = report.tests.iter().map(Test::short_name).collect();
    assert_eq!(short, ["passes", "panics", "slow", "noisy", "half"]);
}

#[test]
fn output_that_does_not_name_every_test_is_no_report() {
    let quiet = "running 2 tests\n..\ntest result: ok. 2 passed; 0 failed; 0 ignored\n";
    for output in [
        quiet,
        "--- FAIL: TestA (0.00s)\nFAIL\tpkg\t0.1s\n",
        "test one ... ok\n",
        "",
    ] {
        assert!(from_console(output).is_none(), "{output}");
    }
    let none = "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored\n";
    assert_eq!(from_console(none).unwrap().tests, []);
}

#[test]
fn gos_output_is_read_as_text_and_as_json() {
    let text = "=== RUN   TestA\n--- FAIL: TestA (0.00s)\n    --- SKIP: TestA/b (0.00s)\nFAIL\nFAIL\tm/one\t0.1s
=== RUN   TestA\n--- PASS: TestA (0.00s)\nPASS\nok  \tm/two\t(cached)\n";
    assert_eq!(
        listed(&from_console(text).unwrap()),
        [
            "Failed m/one|TestA",
            "Skipped m/one|TestA/b",
            "Passed m/two|TestA"
        ]
    );
    let json = r#"{"Action":"output","Package":"m","Test":"TestA","Output":"=== RUN   TestA\n"}
{"Action":"output","Package":"m","Test":"TestA","Output":"--- PASS: TestA (0.00s)\n"}
{"Action":"pass","Package":"m","Test":"TestA"}
{"Action":"pass","Package":"m"}"#;
    assert_eq!(listed(&from_console(json).unwrap()), ["Passed m|TestA"]);
}

#[test]
fn cargo_and_go_are_asked_for_names() {
    for (given, run) in [
        ("cargo -q test --quiet --all", "cargo test --all"),
        ("/usr/bin/go test ./...", "/usr/bin/go test -v ./..."),
        ("go test -json ./...", "go test -json ./..."),
        ("npm test -q", "npm test -q"),
    ] {
        let argv: Vec<String> = given.split(' ').map(str::to_owned).collect();
        assert_eq!(with_test_name_flags(&argv).join(" "), run);
    }
}
