//! The board, through Chromium. Each test sets the scene for a script in `tests/node/board`.

use serde_json::json;

use crate::support::*;

impl World {
    /// The script is given the board's link, its process id, and `arguments`. It has limits of its
    /// own on each wait.
    #[track_caller]
    fn browse(&self, script: &str, arguments: &[&str]) {
        let board = self.start("board");
        let pictures = std::env::var("TEST_SCREENSHOTS");
        let mut node = self.node(&format!("board/{script}.mjs"));
        node.args([board.first_line(), board.pid().to_string()])
            .args(arguments)
            .envs(pictures.map(|folder| ("TEST_SCREENSHOTS", folder)));
        let ended = node.output().unwrap();
        assert!(
            ended.status.success(),
            "{}",
            String::from_utf8_lossy(&ended.stderr)
        );
    }
}

fn take_a_night_to_commits(world: &World) {
    let did = |title: &str, lines: &str| {
        let id = world.queue(title, lines);
        // A tracker's list takes a moment to have it.
        wait_until("the task has run", || {
            world.run("once");
            world.stage(&id) == "review"
        });
        id
    };
    let ask = r#"tool journal '{"summary":"Found two callers.","needs_human":"May the mobile app break?"}'; result; exit"#;
    let first = did("'Spell out the first line'", "sed -i 1s/.*/one/ lines");
    let twenties = did(
        "'Spell out the twenties'",
        "sed -i 's/^20$/twenty/; s/^21$/twenty-one/' lines",
    );
    let last = did("'Remove the last line'", "sed -i 40d lines");
    let legacy = did("'Drop the legacy endpoint'", ask);
    world.script(&twenties, "sed -i s/twenty/TWENTY/ lines; touch ~/reworked");
    world.script(&legacy, "touch ~/answered");

    world.browse("night", &[]);

    for id in [&first, &twenties, &last, &legacy] {
        assert_eq!(world.stage(id), "done");
    }
    assert_eq!(
        world
            .sh("git log --format=%s -3 twenties; git log --format=%s -1 main; git status --short"),
        "Spell out the twenties\nSpell out the first line\nlines\nSpell out the first line\n"
    );
    assert_eq!(
        world.sh("git show twenties:lines | sed -n '1p;20p;40p'"),
        "one\nTWENTY\n40\n"
    );
    let prompts: String = world.calls().into_iter().map(|call| call.prompt).collect();
    assert_has(&prompts, "No, keep it <b>working</b>.");
    assert_has(
        &prompts,
        "Nearly.\n\nIn `lines`, line 20:\n```diff\n-20\n-21\n+twenty\n```\nUse capitals.\n\n\
         In `lines`, line 23:\n```diff\n 23\n```\nThis one too.",
    );
}

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_takes_a_night_to_commits() {
    take_a_night_to_commits(&World::for_a_night(IN_WORKTREES));
}

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_takes_a_night_to_commits_on_github() {
    let mut world = World::new().with_scripts();
    let github = world.on_github(IN_WORKTREES);
    take_a_night_to_commits(&world);
    assert_has(&github.comments().concat(), "Rejected: It is needed.");
}

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_takes_a_night_to_commits_on_notion() {
    let mut world = World::new().with_scripts();
    let notion = world.on_notion("");
    world.configure(&format!("orgs: [{}]", notion.org("acme", IN_WORKTREES)));
    take_a_night_to_commits(&world);
}

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_finds_that_no_slip_of_the_hand_does_harm() {
    let check =
        "checks: [{ name: test, argv: [sh, -c, 'while test -e ~/slow; do sleep 0.05; done'] }]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {check}"));
    for title in ["First", "Second", "Third"] {
        world.did(title, &format!("echo new >{title}"));
    }
    world.did(
        "Large",
        r"seq 5000 | sed 's/.*/value_& = &/' >a-large.py; echo new >small",
    );
    world.run("task add Unreleased --workplace api").ok();
    world.browse("slips", &[]);
    assert_eq!(world.sh("git log --format=%s -3"), "Large\nFirst\nlines\n");
}

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_follows_a_worker_and_says_when_it_cannot() {
    let world = World::for_a_night(IN_WORKTREES);
    let begin = |word: &str, file: &str| {
        let call = json!({ "type": "tool_use", "name": "Bash", "input": { "command": format!("cargo test {word}") } });
        let event = json!({ "type": "assistant", "message": { "id": "1", "content": [call] } });
        format!("echo '{event}'; until [[ -e ~/{file} ]]; do sleep 0.05; done")
    };
    world.queue("First", &begin("first", "go-1"));
    world.queue(
        "Second",
        &format!(
            "{}; echo 'later <b>output</b>'; sleep 600",
            begin("second", "go-2")
        ),
    );
    let _daemon = world.daemon();
    world.browse("live", &[]);
    assert_eq!(world.runs()[0]["outcome"], "cancelled");
    assert_eq!(world.holds(), ["stop"]);
    assert_has(&world.all_state(), "Leave the <b>docs</b> alone.");
}

const PRICE: &str = "/// What the customer pays, in cents.
pub fn total(items: &[Item], discount: f64) -> u64 {
    let sum: u64 = items.iter().map(|item| item.cents).sum();
    let exact = sum as f64 * (1.0 - discount);
    round_down(exact)
}

fn round_down(cents: f64) -> u64 {
    cents.floor() as u64
}
";

/// Sessions run their task's script, and readers the one called `reader`.
fn with_readers(keys: &str) -> World {
    let world = World::for_a_night(&format!(
        "{IN_WORKTREES}, second_opinion: {{}}, repair_rounds: 0, {keys}"
    ));
    world.claude(
        r#"if [[ $arguments == *--tools=* ]]; then source ~/scripts/reader
        else source ~/scripts/"$(sed -n 's/^Carry out task \([^,]*\),.*/\1/p' "$call/prompt")"; fi; result"#,
    );
    world.script("reader", ":");
    world
}

/// A line of a script that calls one of the session's tools.
fn tool(name: &str, arguments: serde_json::Value) -> String {
    format!(
        "tool {name} {}\n",
        shlex::try_quote(&arguments.to_string()).unwrap()
    )
}

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_finds_every_page_accessible_at_both_widths_and_in_both_themes() {
    let world = with_readers("checks: [{ name: test, argv: [sh, test.sh] }]");
    world.write("price.rs", PRICE);
    world.sh(
        "cp ~/price.rs src; echo 'echo running 14 tests; ! grep -r \"todo!\" src' >test.sh
        git add .; git commit -qm Prices",
    );
    world.shell_job(
        "backup",
        "every_minutes: 360",
        "echo 'no space left' >&2; exit 1",
    );
    world.shell_job("mirror-refresh", "every_minutes: 240", "true");
    world.run("once");
    world.run("once");
    let summary = "Totals were cut off, so a discounted basket could be a cent too cheap.\n\n\
        - `total` now rounds half up.\n- Stored invoices are **not** recomputed.";
    let finding = json!({ "path": "src/price.rs", "quote": "half_up(exact)", "text": "A negative discount still raises the price.", "blocking": false });
    let prices = world.queue(
        "'Round prices to whole cents' --body 'A basket of three at 10% off is a cent short. Round half up, as the invoices do.'",
        &format!(
            "sed -i 's/round_down/half_up/; s/floor/round/' src/price.rs; seq 90 >Cargo.lock\n{}",
            tool("journal", json!({ "summary": summary, "not_covered": ["Refunds"] }))
        ),
    );
    world.script("reader", &tool("finding", finding));
    world.run("once");
    world.script("reader", ":");
    let question =
        json!({ "summary": "Found two callers.", "needs_human": "May the mobile app break?" });
    world.did("'Drop the legacy endpoint'", &tool("journal", question));
    world.queue(
        "'Upgrade the parser'",
        "echo 'todo!()' >src/parser.rs; journal 'The new parser is wired in.'",
    );
    let proposal = json!({ "title": "Round refunds the same way", "body": "`refund` has its own copy of the rounding." });
    world.queue(
        &format!("'Show the rounding on the receipt' --on {prices}"),
        &format!(
            "echo 'Prices round half up.' >NOTES.md; journal 'The receipt says so.'\n{}",
            tool("propose_task", proposal)
        ),
    );
    world.run("once");
    world.run("once");
    world
        .run("task add 'Add an index on orders' --workplace api --ready --after 3")
        .ok();
    world.edit_store(
        "WITH RECURSIVE days (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days WHERE n < 13)
         INSERT INTO runs (id, claim_key, worker, org, kind, subject, title, workplace, phase, outcome, usd, started_at, spent_at, plan)
         SELECT 'old' || n, '', '', org, kind, 'old', 'Earlier work', workplace, phase, outcome, 1 + n * 7 % 5, started_at - n * 86400000,
             spent_at - n * 86400000, '{}' FROM runs, days WHERE subject = '1' AND n % 6 <> 0",
    );
    world.browse("looks", &[]);
}

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_finds_that_hostile_text_stays_text_in_every_field() {
    let core = r#"'"><img src=x onerror=alert(1)><script>alert(2)&lt;"#;
    let hostile = format!(
        "{core} </textarea>\u{202e} ![a](https://example.org/a.png) [b](javascript:alert(3)) {}",
        "w".repeat(150)
    );
    let quoted = shlex::try_quote(&hostile).unwrap();
    let world = with_readers("checks: [{ name: test, argv: [sh, -c, 'cat ~/hostile; exit 1'] }]");
    world.write("hostile", &hostile);
    // Outside a code span, Markdown would take some of it for its own.
    let prose = format!("`{core}`\n\n{hostile}");
    let account = json!({ "summary": prose, "needs_human": prose, "verified": [hostile], "not_covered": [hostile] });
    let file = shlex::try_quote(core).unwrap();
    let script = [
        format!(
            "cp ~/hostile {file}; cat ~/hostile >&2; git mv migrations/1.sql {file}.sql; touch $'a\\nb\\xff'\n"
        ),
        tool("journal", account),
        tool("propose_task", json!({ "title": hostile, "body": prose })),
    ];
    let id = world.queue(
        &format!("{quoted} --body {}", shlex::try_quote(&prose).unwrap()),
        &script.concat(),
    );
    world.script(
        "reader",
        &tool(
            "finding",
            json!({ "path": core, "quote": core, "text": prose, "blocking": true }),
        ),
    );
    world.run("once");
    world
        .run(&format!(
            "task release {id} --comment {}",
            shlex::try_quote(&prose).unwrap()
        ))
        .ok();
    world.set_org(&format!("{IN_WORKTREES}, second_opinion: {{}}, repair_rounds: 0, checks: [{{ name: test, argv: [sh, -c, 'cat ~/hostile'] }}]"));
    world.run("once");
    world.run(&format!("task add {quoted} --workplace {quoted} --ready"));
    world.run(&format!("signal add focus {quoted}")).ok();
    world.browse("hostile", &[core]);
}

mod needs_postgres {
    use super::*;

    #[test]
    #[ignore = "needs Chromium and PostgreSQL: run scripts/test.sh"]
    fn chromium_shows_a_fleets_workers_and_the_work_of_another() {
        let world = World::on(
            shared_server(),
            &format!("poll_seconds: 0.2\n{}", World::org(IN_WORKTREES)),
        )
        .with_scripts();
        world.queue("Quick", "echo 41 >>lines");
        world.queue("Slow", "hold");
        let _other = world.member("other");
        world.wait_for_file("held");
        let _own = world.daemon();
        world.browse("fleet", &[]);
    }
}
