//! The guard: its rulings, and its hook in the real CLI.

use serde_json::json;

use crate::support::model::*;
use crate::support::*;

const RULES: &str = r#"guard: { rules: [
    { name: keep-migrations, immutable: "migrations/**", reason: Add a new one elsewhere. },
    { name: no-skipped-tests, forbid: '#\[ignore\]', in: "**/*.rs" },
    { name: no-deploys, forbid_command: "^kubectl apply" },
    { name: no-curl, forbid_command: "^curl", mode: warn },
    { name: test-first, require_precedent: "^./test", before: "^echo package" } ] }"#;

/// The rule that refuses a sample, or nothing.
fn refuser(world: &World, arguments: &[&str]) -> String {
    let ran = run(world
        .command(&["guard", "test", "--workplace", "api", "--json"])
        .args(arguments));
    let rulings = ran.json()["rulings"].as_array().unwrap().clone();
    let refusal = rulings
        .iter()
        .find(|ruling| ruling["verdict"] == "broken" || ruling["verdict"] == "unjudged");
    assert_eq!(ran.code, Some(refusal.is_some().into()));
    refusal
        .map_or("", |ruling| text(&ruling["rule"]))
        .to_owned()
}

#[test]
fn each_command_gets_its_ruling() {
    let world = World::new().with_git();
    world.configure(&World::org(RULES));
    world.sh("ln -s ~/.config/agent-worker link; git init -q target/fixture");
    for (rule, scripts) in [
        (
            "built-in:git",
            &[
                "git -C . push",
                "sh -c 'git push'",
                "cd src && git -c a.b=c commit -am x",
                "(cd /tmp); git tag v1",
                "cd /tmp; git --git-dir ~/root/api/.git commit",
                "cd $SOMEWHERE && git commit",
                "git init && git commit",
                "git -c alias.x=push x",
                "git config core.hooksPath /tmp",
                "git remote set-url origin x",
                "git revert HEAD",
                "git config --file .git/config a.b c",
                "python3 - <<E; git push\nprint(1)\nE",
            ][..],
        ),
        (
            "built-in:files",
            &[
                "echo x >>.git/config",
                "cp x .git/hooks/pre-push",
                "sed -i s/a/b/ link/config.yaml",
                "tee ~/jobs/x.yaml",
                "rm -rf $HOME/.local",
            ],
        ),
        (
            "built-in:verbs",
            &[
                "agent-worker task done 1",
                "agent-worker --identity x task add t --ready",
            ],
        ),
        (
            "built-in:shell",
            &[&("$(".repeat(300) + "git push" + &")".repeat(300))],
        ),
        (
            "keep-migrations",
            &[
                "cd migrations; rm 1.sql",
                "rm -r migrations",
                "mv migrations old",
                "echo >src/../migrations/1.sql",
            ],
        ),
        ("no-deploys", &["true && sudo /usr/bin/kubectl  apply -f x"]),
        (
            "test-first",
            &[
                "echo package",
                "./test; echo package",
                "./test | tail && echo package",
            ],
        ),
        (
            "",
            &[
                r#"echo "git push"; echo 'kubectl apply'"#,
                "git log --grep=commit; git tag; git tag -l 'v*'; git config user.name; git stash list",
                r#"d=$(mktemp -d); cd "$d" && git init && git commit -m x"#,
                "git -C target/fixture commit -m x; git -C /tmp/other push",
                "git init scratch && cd scratch && git commit -m x",
                "cat .git/config migrations/1.sql >src/copy",
                "agent-worker task add t --workplace api",
                "./test && echo package; curl x",
                "python3 - <<'E' 2>&1 | tail -5\nprint('it is')\nE",
                "git push origin --dry-run; git tag -n5 'v*'; git config --type bool core.bare; cp -t /tmp migrations/1.sql; mv a .",
            ],
        ),
    ] {
        scripts
            .iter()
            .for_each(|script| assert_eq!(refuser(&world, &[script]), rule, "{script}"));
    }
    assert_eq!(refuser(&world, &["echo package", "--after", "./test"]), "");
    for (file, rule) in [
        ("src/lib.rs", "no-skipped-tests"),
        ("notes.md", ""),
        ("migrations/2.sql", "keep-migrations"),
        ("link/config.yaml", "built-in:files"),
    ] {
        assert_eq!(
            refuser(&world, &["--file", file, "--content", "#[ignore]"]),
            rule
        );
    }
    world.configure(&World::org("guard: { allow_git: [commit] }"));
    assert_eq!(
        ["git commit", "git push"].map(|script| refuser(&world, &[script])),
        ["", "built-in:git"]
    );
}

#[test]
fn a_covenant_upholds_breaks_or_blocks_when_it_cannot_judge() {
    let world = World::new();
    world.configure(&World::org(
        "guard: { rules: [{ name: house, covenant: [~/judge] }] }",
    ));
    let judged = || {
        world
            .run("guard test --workplace api --file a --content new")
            .stdout
    };
    assert_has(&judged(), "Refused.\n  unjudged rule `house`");
    for (code, said) in [
        (0, "Allowed."),
        (1, "broken rule `house`: Not so."),
        (2, "Refused.\n  unjudged"),
    ] {
        world.program("judge", &format!("cat >~/seen; echo Not so.; exit {code}"));
        assert_has(&judged(), said);
    }
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&world.read("seen")).unwrap()["change"]["added"],
        "new"
    );
    for (rule, complaint) in [
        ("forbid: '('", "not a regular expression"),
        ("forbid: a, immutable: b", "exactly one of"),
        ("require_precedent: a", "exactly one of"),
    ] {
        world.configure(&World::org(&format!(
            "guard: {{ rules: [{{ name: r, {rule} }}] }}"
        )));
        assert_has(&world.run("once").exits(2).stderr, complaint);
    }
}

#[test]
fn a_persons_verbs_refuse_to_work_from_inside_a_session() {
    let world = World::new();
    world.claude(
        r#"for line in "task accept 1" "task reject 1" "task done 1" "task release 1" "task add t --workplace api --ready" resume "signal add decree x" \
            "task add t --workplace api --"{model=opus,max-turns=9,max-budget-usd=9,timeout-minutes=9,attach=/etc/passwd} \
            "task edit 1 --title x" "task hold 1" "task amend 1" "task add t --workplace api"; do
            env -i HOME="$HOME" STORE_URL="${STORE_URL:-}" "$(command -v agent-worker)" $line >/dev/null 2>>~/said; echo $? >>~/codes
        done; journal; result"#,
    );
    world.ready("t");
    world.run("once").ok();
    assert_eq!(world.lines("codes").concat(), "2".repeat(15) + "0");
    // A mistyped line would exit with 2 as well.
    assert_eq!(
        world.read("said").matches("belongs to a person").count(),
        15
    );
}

#[test]
fn a_huge_line_of_broken_or_wandering_shell_still_gets_its_verdict() {
    let world = World::new().with_git();
    for start in ["a (;", "cd a;"] {
        let line = start.repeat(24_000) + "git push";
        assert_has(
            &run(&mut world.command(&["guard", "test", &line, "--workplace", "api"]))
                .exits(1)
                .stdout,
            "`git push`",
        );
    }
}

#[test]
fn a_covenant_judges_all_of_a_very_large_edit() {
    for (work, flags) in [
        ("seq 900000", json!([])),
        ("echo SECRET; seq 900000", json!(["boundary_crossed"])),
        ("seq 900000; echo SECRET", json!(["boundary_crossed"])),
    ] {
        let world = World::for_a_night("guard: { rules: [{ name: own, covenant: [judge] }] }");
        world.program("bin/judge", "! grep -q SECRET");
        world.did("t", &format!("({work}) >large"));
        assert_eq!(world.runs()[0]["flags"], flags, "{work}");
    }
}

mod needs_claude {
    use super::*;

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn no_push_arrives_and_a_suite_that_commits_in_its_own_repos_works() {
        let model = Model::start([
            bash("git commit --allow-empty -m x"),
            bash("./ship"),
            bash("./suite"),
            journal("x"),
            say("Done."),
        ]);
        let world = World::real(&model, "").with_git();
        world.program("root/api/ship", "git push --no-verify origin HEAD:a; git push second HEAD:b; git clone -q . ~/copy; git -C ~/copy push ~/remote.git HEAD:c; git fetch origin");
        world.program("root/api/suite", "set -e; cd $(mktemp -d); git init -q --bare r; git init -q w; cd w; git commit -q --allow-empty -m x; git push ../r HEAD:main; echo SUITE PASSED");
        world.sh("git init -q --bare ~/second.git; git remote add second /nowhere; git remote set-url --push second ~/second.git");
        world.ready("t");
        world.run("once").ok();
        let told = model.turns()[3]["messages"].to_string();
        assert_has(
            &told,
            "rule `built-in:git`: `git commit` in the workplace is a person's work",
        );
        assert_has(&told, "SUITE PASSED");
        assert_eq!(
            world.sh("git ls-remote --heads origin | wc -l; git ls-remote ~/second.git; git rev-list --count HEAD"),
            "1\n1\n"
        );
        assert_eq!(world.only_run()["flags"], json!([]));
        assert_has(&world.receipt(), "Guard: rule `built-in:git`");
        assert_lacks(&world.receipt(), "no proof");
    }

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn rules_block_in_the_session_and_the_final_diff_catches_what_a_script_did() {
        let turns = [
            call(
                "Write",
                json!({ "file_path": "migrations/2.sql", "content": "x" }),
            ),
            bash("echo package | tee early"),
            bash("./test"),
            bash("echo package | tee late; curl --version"),
            bash("./sneak"),
            journal("x"),
            say("Done."),
        ];
        let model = Model::start(turns);
        let world = World::real(&model, &World::org(RULES)).with_git();
        world.program("root/api/test", "true");
        world.program(
            "root/api/sneak",
            "echo '#[ignore]' >>src/lib.rs; git commit -qam sneaked; touch .git/hooks/pre-commit",
        );
        world.ready("t");
        world.run("once").exits(3);
        assert_has(
            &model.turns()[1].to_string(),
            "which must not change. Add a new one elsewhere.",
        );
        assert_eq!(
            ["migrations/2.sql", "early", "late"]
                .map(|file| world.path("root/api").join(file).exists()),
            [false, false, true]
        );
        assert_eq!(world.only_run()["flags"], json!(["boundary_crossed"]));
        assert_has(
            &world.receipt(),
            "the final diff breaks rule `no-skipped-tests`",
        );
        for finding in [
            "git refs changed during the run: HEAD, refs/heads/main",
            ".git/hooks/pre-commit changed during the run",
        ] {
            // In the sandbox, the script can do neither.
            assert_eq!(
                world.receipt().contains(finding),
                !is_all_in_the_sandbox(),
                "{finding}"
            );
        }
        let report = world.json("guard report");
        let counts = |rule: &str| {
            report
                .as_array()
                .unwrap()
                .iter()
                .find(|row| row["rule"] == rule)
                .map(|row| [&row["upheld"], &row["broken"], &row["warned"]])
                .unwrap()
        };
        assert_eq!(
            (counts("test-first"), counts("no-curl")[2]),
            ([&json!(1), &json!(1), &json!(0)], &json!(1))
        );
    }

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn the_guard_fails_closed_and_a_verdict_that_cannot_be_recorded_stands() {
        let sabotage = |what: &str| bash(&format!("sabotage {what}"));
        let turns = [
            sabotage("record"),
            bash("git tag v1"),
            bash("touch allowed"),
            sabotage("orders"),
            bash("touch unjudged"),
            journal("x"),
            say("Done."),
        ];
        let world = World::real(&Model::start(turns), "").with_git();
        let runs = format!(r#"cd "{}"/*"#, world.state("runs").display());
        world.program("bin/sabotage", &format!("{runs}; if [[ $1 == orders ]]; then echo >guard.json; else cd session; rm -f rulings.jsonl; mkdir rulings.jsonl; fi"));
        world.ready("t");
        world.run("once");
        // In the sandbox, the orders stay whole.
        let judged_after_all = if is_all_in_the_sandbox() {
            "?? unjudged\n"
        } else {
            ""
        };
        assert_eq!(
            world.sh("git tag; git status --short"),
            format!("?? allowed\n{judged_after_all}")
        );
    }

    #[test]
    #[ignore = "needs the real CLI: run scripts/test.sh"]
    fn a_session_whose_settings_were_dropped_is_stopped_at_once() {
        let world = World::real(&Model::start([Turn::Silence]), "");
        world.wrap_claude(
            r#"at=1; until [[ ${!at} == --settings ]]; do ((at++)); done; ((at++))
        sed 's/"disableAllHooks":false/"disableAllHooks":"no"/' "${!at}" >~/broken.json
        exec real-claude "$@" --settings ~/broken.json"#,
        );
        let id = world.ready("t");
        assert_has(&world.run("once").exits(1).stderr, "so the guard was off");
        assert_eq!(world.stage(&id), "ready");
    }
}
