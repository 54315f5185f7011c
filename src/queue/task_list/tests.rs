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
        - ~~given up~~\n* two\n+ [] three\n\n## Later\n\n1. four\n2) [x](http://example.com) five\n\n\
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
        ("- ✅ shipped\n- [v] done\n- one\n", vec!["one|"]),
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
        ("\x1b[31m- [ ] one\x1b[0m\n  - its detail\n", 1),
        ("- one\n- [ ]\n", 2),
        ("- one\n\n-\n- two", 3),
        (&format!("- one\n- {}\n", "x".repeat(501)), 2),
        (&"- one\n".repeat(MAX_ITEMS + 1), MAX_ITEMS + 1),
    ] {
        assert_eq!(read(markdown).unwrap_err().line, line, "{markdown:.40}");
    }
}

#[test]
fn what_looks_open_and_is_in_no_task_is_pointed_out() {
    for (markdown, lines) in [
        ("- a\n\n## Later\n\n\t- [ ] b\n", vec![5]),
        (
            "- a\n\n<details><summary>More</summary>\n- [ ] b\n- [x] c\n</details>\n",
            vec![4],
        ),
        ("- [x] old\nNext:\n  - [ ] b\n  - a detail\n- a\n", vec![3]),
        ("- a\n```\n- b\n", vec![3]),
        ("- ~~b~~ done elsewhere\n- ~~c~~\n- a\n", vec![1]),
        ("---\ntags:\n- b\n---\n- a\n  - [ ] its text\n", vec![]),
    ] {
        let list = read(markdown).unwrap();
        assert_eq!(
            (list.items.len(), list.passed_over),
            (1, lines),
            "{markdown:?}"
        );
    }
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
