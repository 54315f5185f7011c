//! JUnit XML, as pytest, node, vitest, jest, mocha, nextest, Maven and Gradle write it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::{MAX_TESTS, Test, TestReport, TestStatus};
use crate::files::{changed_at, files_below, untrusted};
use crate::model::terms::glob;
use crate::model::text::one_line;
use crate::process::redact::Redactor;

const MAX_BYTES: u64 = 64 << 20;
const MAX_MESSAGE_CHARS: usize = 300;

/// Reads the files in `folder` that match `pattern` and were written after the file `start`. An older
/// one is from another run, or is part of the change.
pub fn from_files(
    folder: &Path,
    pattern: &str,
    start: &Path,
    redactor: &Redactor,
) -> Result<TestReport> {
    let started_at = changed_at(&start.metadata()?);
    let matcher = glob(pattern)?;
    let steps = Path::new(pattern.trim_start_matches("./")).iter();
    let is_plain = |step: &&std::ffi::OsStr| !step.to_string_lossy().contains(['*', '?', '[', '{']);
    let plain: PathBuf = steps.take_while(is_plain).collect();
    ensure!(
        untrusted::is_free_of_links(folder, &plain),
        "{pattern} is a link"
    );

    let is_skipped = |path: &Path| path.ends_with(".git") || path.ends_with("node_modules");
    let mut report = None;
    let mut bytes = 0;
    for file in files_below(&folder.join(plain), is_skipped).flatten() {
        let name = file.path().strip_prefix(folder)?;
        if !matcher.is_match(name) {
            continue;
        }
        let found = file.path().symlink_metadata()?;
        if changed_at(&found) < started_at {
            continue;
        }
        bytes += found.size();
        ensure!(
            bytes <= MAX_BYTES,
            "{pattern} is over {} MiB",
            MAX_BYTES >> 20
        );
        let text = untrusted::text(file.path(), MAX_BYTES).unwrap_or_default();
        let TestReport { tests } = report.get_or_insert_default();
        parse(&redactor.text(&text), tests)
            .with_context(|| format!("{} is no JUnit XML", name.display()))?;
    }
    report.with_context(|| format!("it wrote no {pattern}"))
}

pub(super) fn parse(xml: &str, tests: &mut Vec<Test>) -> Result<()> {
    let mut reader = Reader::from_str(xml);
    reader.config_mut().expand_empty_elements = true;
    let mut suites = Vec::new();
    let mut test: Option<Test> = None;
    let mut is_in_a_failure = false;
    loop {
        match reader.read_event()? {
            Event::Start(tag) => match (tag.local_name().as_ref(), &mut test) {
                ("testsuites" | "testsuite", _) => suites.push(attribute(&tag, "name")),
                (other, _) if suites.is_empty() => {
                    bail!("it begins with <{}>", one_line(other, 40))
                }
                ("testcase", _) => {
                    let suite = suites.last().map_or("", String::as_str);
                    let group = format!("{} {suite}", attribute(&tag, "classname"));
                    test = Some(Test::new(
                        &group,
                        &attribute(&tag, "name"),
                        TestStatus::Passed,
                    ));
                }
                ("skipped", Some(test)) => test.status = TestStatus::Skipped,
                // A test that is expected to fail may have both `<skipped>` and `<failure>`.
                ("failure" | "error", Some(test)) if test.has_run() => {
                    test.status = TestStatus::Failed;
                    test.message = attribute(&tag, "message");
                    is_in_a_failure = true;
                }
                _ => {}
            },
            Event::Text(text) if is_in_a_failure => {
                if let Some(test) = test.as_mut().filter(|test| test.message.is_empty()) {
                    test.message = one_line(&text.xml10_content(), MAX_MESSAGE_CHARS);
                }
            }
            Event::End(tag) => match tag.local_name().as_ref() {
                "testsuites" | "testsuite" if suites.len() == 1 => return Ok(()),
                "testsuites" | "testsuite" => _ = suites.pop(),
                "testcase" => tests.extend(test.take()),
                _ => is_in_a_failure = false,
            },
            Event::Eof => bail!("it ends too soon"),
            _ => {}
        }
        ensure!(tests.len() <= MAX_TESTS, "it has over {MAX_TESTS} tests");
    }
}

fn attribute(tag: &BytesStart<'_>, name: &str) -> String {
    let Ok(Some(attribute)) = tag.try_get_attribute(name) else {
        return String::new();
    };
    // Runners put characters in attributes that XML does not allow, so fall back to the raw value.
    let value = attribute.normalized_value(XmlVersion::Implicit1_0);
    one_line(&value.unwrap_or(attribute.value.clone()), MAX_MESSAGE_CHARS)
}
