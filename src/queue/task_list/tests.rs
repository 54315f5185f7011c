use super::reader::{MAX_ITEMS, Remark};
use super::*;

/// Each item as `title|text`.
fn items(markdown: &str) -> Vec<String> {
    let items = read(markdown).unwrap().items.into_iter();
    items
        .map(|item| format!("{}|{}", item.title, item.text))
        .collect()
}

#[test]
fn each_open_top_level_item_is_a_task_whatever_its_marker() {
    let markdown = "---\ntags:\n- not a task\n---\n# Tonight\n\nSome *prose*.\n\n- [ ] one\n- [x] done\n  its text\n- [X] done\n\
        - ~~given up~~\n* [ ] two\n+ [] three\n\n## Later\n\n1. [ ] four\n2) [ ] [x](http://example.com) five\n\n\
        ```\n- code\n```\n\n> - quoted\n\n<!--\n- hidden\n-->\n";
    assert_eq!(
        items(markdown),
        [
            "one|",
            "two|",
            "three|",
            "four|",
            "[x](http://example.com) five|"
        ]
    );
}

#[test]
fn what_is_indented_under_an_item_is_its_text() {
    for (markdown, expected) in [
        (
            "- one\n  a\n\n  - [x] b\n    - c\n- two",
            vec!["one|a\n\n- [x] b\n  - c", "two|"],
        ),
        ("- one\n\ta\n\t- b\n- two\n", vec!["one|a\n- b", "two|"]),
        (
            "10. one\n  - a\n  - b\n11. two\n",
            vec!["one|- a\n- b", "two|"],
        ),
        (
            "- one\n  ```\n  - a\n\n    b\n  ```\n\nProse.\n",
            vec!["one|```\n- a\n\n  b\n```"],
        ),
        ("  - one\n    a\n  - two\n", vec!["one|a", "two|"]),
        ("- one\nwrapped\n- two", vec!["one|wrapped", "two|"]),
        ("- one\r  a\r- two\r", vec!["one|a", "two|"]),
        ("- one\n\n---\n- two\n---\n", vec!["one|", "two|"]),
        ("---\n- one\n---\n- two\n", vec!["one|", "two|"]),
        ("- ✅ shipped\n- [P] one\n", vec!["[P] one|"]),
        ("", vec![]),
    ] {
        assert_eq!(items(markdown), expected, "{markdown:?}");
    }
}

#[test]
fn an_item_that_would_be_lost_or_is_empty_is_refused_with_its_line() {
    for (markdown, line) in [
        ("- one\n-two\n", 2),
        ("- one\n-\u{a0}two\n", 2),
        ("Tonight:\n• one\n", 2),
        ("Tonight:\n3. one\n", 2),
        ("[ ] one\n", 1),
        (
            "### Task 1\n\n- [ ] Write the test\n\nRun:\n\n```\nmake\n```\n\n- [ ] Commit\n",
            5,
        ),
        ("- one\n- [ ]\n", 2),
        ("- one\n\n-\n- two", 3),
        (&"- one\n".repeat(MAX_ITEMS + 1), MAX_ITEMS + 1),
    ] {
        assert_eq!(read(markdown).unwrap_err().line, line, "{markdown:.40}");
    }
}

#[test]
fn what_is_in_no_task_or_may_be_misread_is_pointed_out() {
    for (markdown, expected) in [
        ("- a\n\n## Later\n\n\t- [ ] b\n", vec![(Remark::Hidden, 5)]),
        (
            "- a\n\n<details>\n- [ ] b\n</details>\n",
            vec![(Remark::Hidden, 4), (Remark::Text, 3)],
        ),
        (
            "- [x] old\n  - [] b\n  - a detail\n- [ ] a\n",
            vec![(Remark::Hidden, 2)],
        ),
        ("- a\n```\n- b\n", vec![(Remark::Hidden, 3)]),
        (
            "- ~~b~~ done elsewhere\n- ~~c~~\n- a\n",
            vec![(Remark::Unclear, 1)],
        ),
        ("- [?] b\n- [ ] a\n", vec![(Remark::Unclear, 1)]),
        ("---\ntags:\n- b\n---\n- a\n  - [ ] its text\n", vec![]),
        (
            "- [ ] Add the report\n\n## Notes\n\n- Dates are in UTC\n",
            vec![(Remark::PlainBullet, 5)],
        ),
        ("- [-] Under way\n", vec![(Remark::UnderWay, 1)]),
        ("- [x] done\n\x1b[31m- [ ] a\x1b[0m\n", vec![]),
    ] {
        let list = read(markdown).unwrap();
        let remarks: Vec<_> = list
            .remarks
            .iter()
            .flat_map(|(remark, lines)| lines.iter().map(|line| (*remark, *line)))
            .collect();
        assert_eq!((list.items.len(), remarks), (1, expected), "{markdown:?}");
    }
}

#[test]
fn a_list_in_the_manner_of_spec_kit_kiro_or_ralph_gives_its_open_boxes() {
    let spec_kit = "# Tasks: Export\n\n**Input**: the design\n\n## Format\n\n- **[P]**: may run in parallel\n\n## Phase 1\n\n\
        **Purpose**: set-up\n\n- [X] T001 Add the folder\n- [ ] T002 [P] Add the writer\n\n**Checkpoint**: it builds\n\n---\n\n\
        ## Phase 2\n\n- [ ] T003 [US1] Write CSV\n\n## Order\n\n1. Phase 1\n2. Phase 2\n";
    assert_eq!(
        items(spec_kit),
        ["T002 [P] Add the writer|", "T003 [US1] Write CSV|"]
    );
    let kiro = "- [ ] 1. Export\n- [-] 1.1 Write CSV\n  - _Requirements: 2_\n\n- [ ]* 1.2 A property test\n\n- [ ] 2. Import\n  - [ ] 2.1 Read CSV\n";
    assert_eq!(
        items(kiro),
        [
            "1.1 Write CSV|- _Requirements: 2_",
            "2. Import|- [ ] 2.1 Read CSV"
        ]
    );
    let ralph = "## High\n- [ ] Fix the build\n\n**Later:**\n- [ ] Speed it up\n\n## Completed\n- [x] Set up\n\n## Notes\n- Keep it small\n";
    assert_eq!(items(ralph), ["Fix the build|", "Speed it up|"]);
}

#[test]
fn a_first_line_that_is_too_long_for_a_title_is_in_the_text_whole() {
    let long = "word ".repeat(101);
    let item = read(&format!("- {long}\n  more\n"))
        .unwrap()
        .items
        .remove(0);
    assert_eq!(
        (item.title.chars().count() <= 120, item.text),
        (true, format!("{}\nmore", long.trim()))
    );
}

#[test]
fn no_mix_of_markers_and_blanks_panics() {
    let pieces = [
        "- ", "1. ", "\n", "\n", "\r", " ", "\t", "[ ]", "[x]", "é", "\u{a0}", "```", "> ", "---",
        "~~", "*",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let markdown: String = (0..12)
            .map(|_| pieces[random.usize(..pieces.len())])
            .collect();
        for item in read(&markdown).unwrap_or_default().items {
            assert!(!item.title.is_empty(), "{markdown:?}");
        }
    }
}
