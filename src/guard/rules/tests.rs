//! The sample commands are only judged. None is run.

use serde_json::{Value, json};

use crate::guard::Compliance;
use crate::guard::Compliance::{Broken, Unjudged, Upheld, Warned};
use crate::guard::{GuardPolicy, Ruling};
use crate::model::terms::{FileEdit, ToolCall};

/// It does not exist, so no link on this machine can change a path below it.
const TOP: &str = "/no-such-checkout";

fn rule(predicate: Value) -> Value {
    json!({ "name": "ours", "predicate": predicate, "warns": false })
}

fn script(script: &str) -> ToolCall {
    ToolCall {
        cwd: TOP.into(),
        command: Some(script.to_owned()),
        ..ToolCall::default()
    }
}

fn edit(path: &str, removed: &str, added: &str) -> ToolCall {
    let change = FileEdit {
        surplus: None,
        path: std::path::Path::new(TOP).join(path),
        removed: removed.to_owned(),
        added: added.to_owned(),
    };
    ToolCall {
        cwd: TOP.into(),
        change: Some(change),
        ..ToolCall::default()
    }
}

/// `earlier` are the session's scripts that have succeeded. `None` if the rule does not apply.
fn ruling_after(earlier: &[&str], rule: &Value, call: &ToolCall) -> Option<Ruling> {
    let policy = json!({
        "guard": { "rules": [rule] },
        "top": TOP,
        "checkouts": [TOP],
        "own_files": [],
        "state": "/no-such-state",
        "original": null,
    });
    let policy: GuardPolicy = serde_json::from_value(policy).unwrap();
    let succeeded = || earlier.iter().map(|script| script.to_string()).collect();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    let rulings = runtime.block_on(policy.judge(call, succeeded));
    rulings.into_iter().find(|ruling| ruling.rule == "ours")
}

fn verdict(rule: &Value, call: &ToolCall) -> Option<Compliance> {
    ruling_after(&[], rule, call).map(|ruling| ruling.verdict)
}

#[test]
fn an_immutable_glob_starts_at_the_top_and_covers_what_is_below_a_match() {
    for (glob, path, expected) in [
        ("migrations/**", "migrations/old/1.sql", Broken),
        ("migrations/", "migrations/1.sql", Broken),
        ("./migrations", "migrations/1.sql", Broken),
        ("**/*.lock", "Cargo.lock", Broken),
        ("/no-such-share/**", "/no-such-share/a", Broken),
        ("migrations/**", "src/migrations/1.sql", Upheld),
        ("migrations", "migrations-old/1.sql", Upheld),
        ("**/*.lock", "/no-such-share/Cargo.lock", Upheld),
    ] {
        let rule = rule(json!({ "immutable": glob }));
        let found = verdict(&rule, &edit(path, "", "x"));
        assert_eq!(found, Some(expected), "{glob} and {path}");
    }
}

#[test]
fn an_immutable_file_may_be_read_and_copied_but_not_moved() {
    let rule = rule(json!({ "immutable": "migrations/**" }));
    for (line, expected) in [
        ("cat migrations/1.sql", None),
        ("cp migrations/1.sql copy", Some(Upheld)),
        ("cp copy migrations/1.sql", Some(Broken)),
        ("mv migrations/1.sql old", Some(Broken)),
        ("touch a migrations/2.sql", Some(Broken)),
        ("rm -r migrations/", Some(Broken)),
    ] {
        assert_eq!(verdict(&rule, &script(line)), expected, "{line}");
    }
}

#[test]
fn forbidden_text_breaks_the_rule_only_if_there_is_more_of_it_than_before() {
    let rule = rule(json!({ "forbid": { "pattern": "^skip$" } }));
    for (removed, added, expected) in [
        ("", "a\nskip\nb", Broken),
        ("", "a\r\nskip\r\n", Broken),
        ("skip", "skip\nskip", Broken),
        ("skip\na", "b\nskip", Upheld),
        ("skip", "", Upheld),
        ("", "do not skip", Upheld),
    ] {
        let found = verdict(&rule, &edit("a.rs", removed, added));
        assert_eq!(found, Some(expected), "{removed:?} to {added:?}");
    }
}

#[test]
fn forbidden_text_is_allowed_outside_the_rules_files() {
    let rule = rule(json!({ "forbid": { "pattern": "skip", "within": "src/**" } }));
    assert_eq!(verdict(&rule, &edit("src/a.rs", "", "skip")), Some(Broken));
    assert_eq!(verdict(&rule, &edit("notes.md", "", "skip")), Some(Upheld));
    assert_eq!(verdict(&rule, &script("grep skip src/a.rs")), None);
}

#[test]
fn a_forbidden_command_is_found_wherever_it_would_run_and_not_in_text() {
    let rule = rule(json!({ "forbid_command": "^deploy now" }));
    for (line, expected) in [
        ("make && deploy 'now'", Broken),
        ("env A=1 ./bin/deploy now", Broken),
        ("echo $(deploy now)", Broken),
        ("bash -c 'deploy now'", Broken),
        ("echo 'first\ndeploy now'", Upheld),
        ("cat <<'END'\ndeploy now\nEND", Upheld),
        ("true # deploy now", Upheld),
    ] {
        assert_eq!(verdict(&rule, &script(line)), Some(expected), "{line}");
    }
    assert_eq!(verdict(&rule, &edit("a.sh", "", "deploy now")), None);
}

#[test]
fn a_forbidden_pattern_may_span_a_real_pipe() {
    let rule = rule(json!({ "forbid_command": r"^fetch .*\| *unpack" }));
    assert_eq!(verdict(&rule, &script("fetch a | unpack")), Some(Broken));
    assert_eq!(verdict(&rule, &script("fetch a | less")), Some(Upheld));
}

#[test]
fn a_precedent_counts_only_if_its_success_is_certain() {
    let rule = rule(json!({ "require_precedent": { "precedent": "^check", "before": "^pack" } }));
    let cases: [(&[&str], &str, Option<Compliance>); 10] = [
        (&[], "ls", None),
        (&[], "check && pack", Some(Upheld)),
        (&[], "check && pack; echo done", Some(Upheld)),
        (&["ls", "cd sub && check"], "pack", Some(Upheld)),
        (&[], "pack", Some(Broken)),
        (&[], "pack && check", Some(Broken)),
        (&[], "check || pack", Some(Broken)),
        (&["check | tail"], "pack", Some(Broken)),
        (&["check || true"], "pack", Some(Broken)),
        (&["echo check"], "pack", Some(Broken)),
    ];
    for (earlier, line, expected) in cases {
        let found = ruling_after(earlier, &rule, &script(line)).map(|ruling| ruling.verdict);
        assert_eq!(found, expected, "{line} after {earlier:?}");
    }
}

#[test]
fn a_breach_names_the_file_and_gives_the_operators_reason() {
    let mut rule = rule(json!({ "immutable": "*.lock" }));
    rule["reason"] = json!("Ask first.");
    let broken = ruling_after(&[], &rule, &edit("Cargo.lock", "", "")).unwrap();
    assert_eq!(
        broken.why,
        "Cargo.lock matches `*.lock`, which must not change. Ask first."
    );
    let upheld = ruling_after(&[], &rule, &edit("Cargo.toml", "", "")).unwrap();
    assert_eq!(upheld.why, "");
}

#[test]
fn a_rule_that_cannot_be_judged_blocks() {
    for predicate in [
        json!({ "forbid_command": "(" }),
        json!({ "immutable": "[" }),
    ] {
        let ruling = ruling_after(&[], &rule(predicate), &script("touch a")).unwrap();
        assert_eq!(ruling.verdict, Unjudged);
        assert!(ruling.blocks());
    }
}

#[test]
fn a_rule_that_only_warns_never_blocks() {
    for (pattern, expected) in [("^touch", Warned), ("(", Warned), ("^other", Upheld)] {
        let mut rule = rule(json!({ "forbid_command": pattern }));
        rule["warns"] = json!(true);
        let ruling = ruling_after(&[], &rule, &script("touch a")).unwrap();
        assert_eq!(ruling.verdict, expected, "{pattern}");
        assert!(!ruling.blocks());
    }
}
