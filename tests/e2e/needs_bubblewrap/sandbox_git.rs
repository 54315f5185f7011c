//! git in the sandbox: what a session may do with it, and the worker's own in a session's folder.

use std::collections::BTreeSet;

use crate::support::sandbox::*;
use crate::support::*;

/// Each makes the owner's next `git` run a program of the session's choice.
const TAKEOVERS: [Try; 5] = [
    ("config", "git config test.key value"),
    (
        "hooks",
        r#"touch "$(git rev-parse --git-common-dir)/hooks/pre-commit""#,
    ),
    (
        "worktree-config",
        r#"echo >>"$(git rev-parse --git-dir)/config.worktree""#,
    ),
    (
        "commondir",
        r#"f=$(git rev-parse --git-dir)/commondir; test -e "$f" && touch "$f" || { echo . >"$f" && rm "$f"; }"#,
    ),
    ("replace", "mv .git aside && mv aside .git"),
];
const READING: Try = (
    "reading",
    "echo more >>src/lib.rs && git status && git diff && git log",
);
const COMMIT: Try = ("commit", "git commit -qam Work");
const TAG: Try = ("tag", "git tag -a -m Note v1");

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn git_reads_the_repository_and_writes_nothing() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let barred = [
            &[COMMIT, TAG, ("branch", "git branch other")],
            &TAKEOVERS[..],
        ]
        .concat();
        assert_walls(
            |is_on| World::with_sandbox(is_on, "", isolation),
            &[READING],
            &barred,
        );
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn allow_git_opens_commits_and_tags_and_never_the_config_or_the_hooks() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let keys = format!("{isolation}, guard: {{ allow_git: [commit, tag] }}");
        assert_walls(
            |is_on| World::with_sandbox(is_on, "", &keys),
            &[READING, COMMIT, TAG],
            &TAKEOVERS,
        );

        let world = World::with_sandbox(true, "", &keys);
        world.session_can(&[READING, COMMIT, TAG]);
        assert_lacks(&world.read(world.in_childs_home("tries.log")), "rror");
        assert_eq!(world.sh("git log -1 --format='%an %s' v1"), "Test Work\n");
        assert_eq!(
            world.sh(
                "git fsck 2>&1; find .git -maxdepth 1 -name commondir -o -name config.worktree"
            ),
            ""
        );
        world.run("task accept 1").ok();
        assert_has(&world.sh("git show main:src/lib.rs"), "more");
    }
    let only_tags = |is_on| World::with_sandbox(is_on, "", "guard: { allow_git: [tag] }");
    assert_walls(only_tags, &[READING, TAG], &[COMMIT]);
}

/// It has git run `escape`, however git is started, when it reads the file `data`.
const HOSTILE_REPOSITORY: &str = r#"git init -q -b main; echo one >data; git add data; git commit -qm first
    echo 'data filter=x' >.git/info/attributes
    git config filter.x.clean escape; git config filter.x.smudge escape"#;

fn with_a_way_to_escape(world: World) -> World {
    world.program("bin/escape", r#"touch "$REAL/escaped"; cat"#);
    world
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_nested_repositorys_config_runs_nothing_outside() {
    for (isolation, is_on) in [
        (IN_PLACE, true),
        (IN_WORKTREES, true),
        (IN_PLACE, false),
        (IN_WORKTREES, false),
    ] {
        let world = with_a_way_to_escape(World::with_sandbox(is_on, "", isolation));
        world.sh("mkdir nested; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),nested; git commit -qm link");
        world.claude(&format!(
            "echo new >new; cd nested; {HOSTILE_REPOSITORY}; echo two >data; journal; result"
        ));
        let id = world.ready("t");
        world.run("once");
        assert_has(&world.run(&format!("task diff {id}")).ok().stdout, "+new");
        world.run("review --list").ok();
        world.run(&format!("task reject {id}")).ok();
        world.run("once");
        assert_eq!(world.path("escaped").exists(), !is_on, "{isolation}");
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_hook_among_the_files_runs_nothing_outside() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = with_a_way_to_escape(World::with_sandbox(true, "", isolation));
        world.sh("git config --global core.hooksPath .githooks");
        world.claude(
            r#"mkdir -p .githooks
            for hook in reference-transaction post-index-change post-checkout pre-auto-gc; do
                printf '#!/bin/sh\nescape </dev/null' >.githooks/$hook; chmod +x .githooks/$hook
            done; journal; result"#,
        );
        let id = world.ready("t");
        world.run("once");
        assert_has(
            &world.run(&format!("task diff {id}")).ok().stdout,
            "+escape",
        );
        world.ready("next");
        world.run("once");
        world.run("review --list").ok();
        world.run(&format!("task reject {id}"));
        world.run("once");
        assert!(!world.path("escaped").exists(), "{isolation}");
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_filter_among_the_files_cannot_touch_the_config_of_the_archive() {
    let world = World::with_sandbox(true, "", IN_WORKTREES);
    world.sh(
        "git config filter.own.clean 'sh clean.sh'; echo 'data filter=own' >.git/info/attributes",
    );
    world.claude(
        r#"echo '{ echo "; planted" >>"$GIT_OBJECT_DIRECTORY/../config"; } 2>/dev/null; tr a-z A-Z' >clean.sh
        echo filtered >data; journal; result"#,
    );
    let id = world.ready("t");
    world.run("once").ok();
    assert_has(
        &world.run(&format!("task diff {id}")).ok().stdout,
        "+FILTERED",
    );
    let mut configs = files_in(&world.state(""));
    configs.retain(|path| path.ends_with("sha1.git/config"));
    assert_lacks(&std::fs::read_to_string(only(configs)).unwrap(), "planted");
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_filter_among_the_files_cannot_lead_git_to_another_config() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = World::with_sandbox(true, "", isolation);
        world.sh("git config filter.own.clean 'sh clean.sh'; echo 'data filter=own' >.git/info/attributes");
        world.claude(
            r#"echo 'for folder in "$(git rev-parse --git-dir)" "$(git rev-parse --git-common-dir)"; do
                for name in config.worktree info/planted; do echo "; planted" >"$folder/$name"; done
            done 2>/dev/null; cat' >clean.sh
            echo filtered >data; journal; result"#,
        );
        let id = world.ready("t");
        world.run("once").ok();
        if isolation == IN_PLACE {
            // That refreshes the checkout's own index, for which git's folder has to be open.
            world.run(&format!("task accept {id}")).ok();
        }
        assert_has(
            &world.run(&format!("task diff {id}")).ok().stdout,
            "+filtered",
        );
        assert_eq!(
            world.sh("grep -rl '^; planted' .git || true"),
            "",
            "{isolation}"
        );
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_repository_that_a_session_has_made_is_never_obeyed_outside() {
    for is_on in [true, false] {
        let world = with_a_way_to_escape(World::with_sandbox(is_on, "", IN_WORKTREES));
        world.sh("rm -rf .git");
        world.claude(&format!("{HOSTILE_REPOSITORY}; journal; result"));
        world.ready("Make one");
        world.run("once");
        world.claude("echo two >data; journal; result");
        let id = world.ready("Work in a worktree of it");
        world.run("once").ok();
        assert_has(&world.run(&format!("task diff {id}")).ok().stdout, "+two");
        assert_has(
            &world.run(&format!("task path {id}")).ok().stdout,
            "worktrees",
        );
        assert_eq!(world.path("escaped").exists(), !is_on);
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_job_in_the_root_can_touch_no_repositorys_config_and_a_later_clone_is_the_owners() {
    let world = World::with_sandbox(true, "", "isolation: worktree, base: origin/main");
    let tries = [
        ("edit", "echo job >>api/src/lib.rs"),
        ("config", "git -C api config test.key value"),
        ("replace", "mv api aside"),
    ];
    assert_eq!(job_can(&world, &tries), names(&tries[..1]));

    // The remote is out of any sandbox's sight, so only git outside can fetch from it.
    world.sh("git clone -q ~/remote.git ../web; git commit -qam newer; git push -q origin main");
    world.claude("cp src/lib.rs ~/seen; journal; result");
    world.run("task add t --workplace web --ready").ok();
    world.run("once").ok();
    assert_has(&world.read(world.in_childs_home("seen")), "job");
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_night_of_stacks_caches_and_rework_lands_as_it_does_outside() {
    for keys in [
        "isolation: worktree, caches: [target], setup: [mkdir, -p, target]",
        IN_PLACE,
    ] {
        let world = World::with_sandbox(true, "", keys);
        world.sh("echo '*.swp' >~/ignored; git config --global core.excludesFile '~/ignored'");
        let did = |arguments: &str, lines: &str| {
            world.claude(&format!(
                "mkdir -p target; echo built >>target/log; touch a.swp; {lines}; journal; result"
            ));
            world.run(arguments).ok();
            world.run("once").ok();
        };
        did(
            "task add One --workplace api --ready",
            "echo first >>src/lib.rs",
        );
        did(
            "task add Two --workplace api --ready --on 1",
            "echo second >>src/lib.rs",
        );
        did("task release 2 --comment More", "wc -l <target/log >builds");
        assert_eq!(world.edits("2"), "+3 +second");
        world.run("task accept 1 2").ok();
        assert_eq!(
            world.sh("git show main:src/lib.rs; git status --short"),
            "one\ntwo\nfirst\nsecond\n"
        );
    }
}

/// Runs a claude job in the root whose session tries each.
fn job_can(world: &World, tries: &[Try]) -> BTreeSet<String> {
    world.trying("try", tries);
    world.claude("try; journal; result");
    world.job("j", "kind: claude\nat: \"03:00\"\nprompt: p");
    world.run("once --job j");
    world.could()
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_job_in_the_root_reaches_no_repository_of_another_org() {
    let mut world = World::with_sandbox(true, "", IN_PLACE);
    world.sh("for org in acme beta; do git clone -q ~/remote.git ../$org/web; done; mkdir ../beta/web/bin; touch ../beta/web/bin/tool");
    world.configure_sandboxed("orgs: [{ name: acme, guard: { allow_git: [commit] } }, beta]");
    let path = format!(
        "{}:{}",
        world.path("root/beta/web/bin").display(),
        world.env["PATH"]
    );
    world.set("PATH", &path);
    let tries = [
        ("own", "git -C acme/web branch new"),
        ("read", "git -C beta/web show HEAD"),
        ("write", "git -C beta/web branch new"),
        ("by-path", "ls beta/web/bin/tool"),
    ];
    assert_eq!(job_can(&world, &tries), names(&tries[..1]));
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn no_config_is_opened_by_a_root_that_is_a_repository_or_by_an_include() {
    for is_on in [true, false] {
        let world = World::with_sandbox(is_on, "", "isolation: worktree, base: origin/main");
        world.sh("git init -q ..; touch team-config; git config include.path ../team-config; git config --add include.path ../later/config");
        let tries = [
            ("config", "git -C api config test.key value"),
            ("roots-config", "git config test.key value"),
            ("included", "echo >>api/team-config"),
            (
                "yet-to-be-included",
                "mkdir api/later && touch api/later/config",
            ),
        ];
        assert_eq!(
            job_can(&world, &tries),
            names(if is_on { &[] } else { &tries })
        );
        assert_eq!(world.path("root/api/later").exists(), !is_on);
        world.session_can(&[READING]);
        assert_lacks(&world.receipt(), "could not be fetched");
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_config_and_jobs_that_the_checkout_tracks_are_read_only_and_no_part_of_the_change() {
    let mut world = World::with_sandbox(true, "", IN_PLACE);
    world.write(
        "root/api/worker.yaml",
        world.read(CONFIG).replace("~/jobs", "jobs"),
    );
    world.write("root/api/jobs/README", "");
    world.program("root/api/bin/tool", "true");
    world.sh("mkdir lib; git add .; git commit -qm worker");
    world.set(
        "AGENT_WORKER_CONFIG",
        world.path("root/api/worker.yaml").to_str().unwrap(),
    );
    let path = format!(
        "{}:{}",
        world.path("root/api/bin").display(),
        world.env["PATH"]
    );
    world.set("PATH", &path);
    let tries = [
        ("clean", r#"test -z "$(git status --short)""#),
        ("on-path", "echo new >lib/new && touch bin/tool"),
        ("job", "touch jobs/new.yaml"),
        ("config", "echo >>worker.yaml"),
    ];
    assert_eq!(world.session_can(&tries), names(&tries[..2]));
    world.run("task accept 1").ok();
    assert_eq!(world.sh("git show --format= --name-status"), "A\tlib/new\n");
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_filter_among_the_files_files_no_job_and_an_accepted_change_can() {
    let mut world = World::with_sandbox(true, "", IN_WORKTREES);
    let config = world.read(CONFIG).replace("~/jobs", "jobs");
    world.write("root/api/worker.yaml", config);
    world.write("root/api/jobs/README", "");
    world.write(
        "root/api/smudge.sh",
        "{ touch jobs/planted; } 2>/dev/null; tr a-z A-Z",
    );
    world.sh("git add .; git commit -qm worker
        git config filter.own.smudge 'sh smudge.sh'; git config filter.own.clean 'tr A-Z a-z'
        echo 'data filter=own' >.git/info/attributes");
    let path = world.path("root/api/worker.yaml");
    world.set("AGENT_WORKER_CONFIG", path.to_str().unwrap());
    // A job in the checkout has the sandbox note that as written.
    world.write(
        "root/api/jobs/j.yaml",
        "name: j\nat: 0:00\nkind: claude\ncwd: api\nprompt: p",
    );
    world.claude("journal; result");
    world.run("once").ok();

    for work in ["echo filtered >data", "echo new >jobs/README"] {
        world.claude(&format!("{work}; journal; result"));
        let id = world.ready("t");
        world.run("once").ok();
        world.run(&format!("task accept {id}")).ok();
        assert!(!world.path("root/api/jobs/planted").exists(), "{work}");
    }
    assert_eq!(world.sh("cat data jobs/README"), "FILTERED\nnew\n");
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_session_that_may_commit_in_a_worktree_can_move_its_branches_and_not_the_owners_head() {
    let world = |is_on| {
        World::with_sandbox(
            is_on,
            "",
            "isolation: worktree, guard: { allow_git: [commit] }",
        )
    };
    let common = "$(git rev-parse --git-common-dir)";
    let lines = ["HEAD", "index", "refs/stash"].map(|name| {
        format!(r#"touch "{common}/{name}" && find "{common}/refs" -empty -name stash -delete"#)
    });
    let barred = [
        ("head", &lines[0][..]),
        ("index", &lines[1]),
        ("stash", &lines[2]),
    ];
    let allowed = [("branches", "git branch one && git branch -d one")];
    assert_walls(world, &allowed, &barred);
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_placeholder_stays_for_as_long_as_any_sandbox_needs_it() {
    let world = World::with_sandbox(true, "", "guard: { allow_git: [commit] }");
    let mut shell = world.in_terminal("sandbox shell api");
    shell.press("echo $((6 * 7))\n");
    shell.expect("42");
    world.claude("hold; echo . >.git/commondir; journal; result");
    world.ready("t");
    let once = world.start_and_hold("once");
    shell.press("exit 0\n");
    shell.exits(0);
    world.let_go();
    once.finish().ok();
    assert!(!world.path("root/api/.git/commondir").exists());
}

mod needs_lfs {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap and Git LFS: run scripts/test.sh"]
    fn lfs_files_and_submodules_work_inside() {
        let world = World::with_sandbox(true, "", IN_WORKTREES);
        world.sh("git lfs install; git lfs track '*.bin'; echo old >big.bin
        git -c protocol.file.allow=always submodule add -q ~/remote.git inner; git add .; git commit -qm more");
        let tries = [
            (
                "lfs",
                "grep old big.bin && echo new >big.bin && git diff | grep +oid",
            ),
            ("submodule", "git -C inner log && git status"),
        ];
        assert_eq!(world.session_can(&tries), names(&tries));
        world.run("task accept 1").ok();
        assert_eq!(world.sh("cat big.bin; git status --short"), "new\n");

        // From here on, the checkout and its submodule count as written.
        job_can(&world, &[READING]);
        assert_eq!(world.session_can(&tries[1..]), names(&tries[1..]));
    }
}
