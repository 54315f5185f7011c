//! The board, through Chromium. Each test sets the scene for a script in `tests/node/board`.

use serde_json::json;

use crate::support::forge::{COLLEAGUE, Forge};
use crate::support::github::Github;
use crate::support::*;

impl World {
    /// The script is given the board's link, its process id, and `arguments`. It has limits of its
    /// own on each wait.
    #[track_caller]
    fn browse(&self, script: &str, arguments: &[&str]) {
        self.browse_board(&self.start("board"), script, arguments);
    }

    #[track_caller]
    fn browse_board(&self, board: &Running, script: &str, arguments: &[&str]) {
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

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_finds_no_dead_end_after_a_mistake() {
    let check = "checks: [{ name: test, argv: [sh, -c, 'while test -e ~/slow; do sleep 0.05; done; test ! -e fails'] }]";
    let world = World::for_a_night(&format!("{IN_WORKTREES}, {check}"));
    world.write("root/api/logo.bmp", picture(120));
    world.write("new.bmp", picture(160));
    world.sh("git add .; git commit -qm Logo");
    world.did("'Rejected by mistake'", "echo first >first");
    world.did("Bottom", "echo bottom >bottom");
    world.did("Top --on 2", "echo top >top");
    world.did(
        "Pictures --body 'Leave src/__init__.py alone.'",
        "cp ~/new.bmp logo.bmp; for n in $(seq 10); do echo $n >new-$n; done",
    );
    world.reworked("4", "", "mv lines numbers");
    world
        .run("task add Unreleased --workplace api --max-budget-usd 1")
        .ok();
    world.browse("regrets", &[]);
    assert_eq!(
        world.sh("git log --format=%s -4; cat top"),
        "fails\nPut the top on\nBottom\nRejected by mistake\ntop\nmore\n"
    );
}

/// A grey square, as a BMP file. `side` is a multiple of four.
fn picture(side: u32) -> Vec<u8> {
    let size = side * side * 3;
    let one_plane_of_24_bits = 24 << 16 | 1;
    let header = [
        54 + size,
        0,
        54,
        40,
        side,
        side,
        one_plane_of_24_bits,
        0,
        size,
        0,
        0,
        0,
        0,
    ];
    let header = header.map(u32::to_le_bytes).concat();
    [b"BM".to_vec(), header, vec![side as u8; size as usize]].concat()
}

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_finds_one_of_300_tasks_and_files_one_in_the_org_of_its_workplace() {
    let world = World::new();
    world.configure("orgs: [{ name: one }, { name: two }]");
    world.folder("root/one/api");
    world.folder("root/two/site");
    let items = (1..=300).map(|number| format!("- Number {number}\n"));
    world.write("list.md", items.collect::<String>());
    world
        .run("task add --from list.md --workplace api --ready")
        .ok();
    world.run("task edit 77 --body 'Mind the zebra.'").ok();
    world.run("task edit 9 --priority 1").ok();
    world.browse("lists", &[]);
}

#[test]
#[ignore = "needs Chromium: run scripts/test.sh"]
fn chromium_shows_a_pull_request_a_plan_and_tests_by_name() {
    let github = Github::new();
    let team = github.team();
    let world = &team.world;
    let id = team.propose("'Count to 41'", "echo 41 >>lines");
    world.browse("pages", &["proposed", "/", "Waiting to be merged"]);
    let answer = json!({ "summary": "Added the next.", "answers": [{ "comment": 1, "text": "Done, 42 is there." }] });
    world.script(
        &id,
        &format!("echo 42 >>lines\n{}result; exit", tool("journal", answer)),
    );
    team.check("task/1-count-to-41", "success");
    github.comment(1, COLLEAGUE, "What about 42?");
    assert_eq!(team.night(), 1);
    let (task, whole) = ("/task?id=1", "/task?id=1&whole=true");
    world.browse(
        "pages",
        &[
            "pull-request",
            task,
            "Done, 42 is there.",
            "whole",
            whole,
            "+2",
        ],
    );

    let world = World::for_a_night(&format!(
        "{IN_WORKTREES}, repair_rounds: 0, checks: [{{ name: test, argv: [sh, test.sh], report: junit.xml }}]"
    ));
    world.write(
        "root/api/test.sh",
        r#"test -e broken && failure='<failure/>'
        echo "<testsuite><testcase name='rounds_half_up'>$failure</testcase></testsuite>" >junit.xml; test ! -e broken"#,
    );
    world.sh("git add .; git commit -qm Test");
    world.queue("Break", "touch broken");
    world.run("once");
    let step = |title: &str| {
        tool(
            "propose_task",
            json!({ "title": title, "body": "Verified by its test." }),
        )
    };
    world.claude(&(step("Write the rows") + &step("Add the button") + "journal; result"));
    world
        .run("task add 'Export as CSV' --plan --wait --workplace api")
        .ok();
    world.browse(
        "pages",
        &[
            "tests",
            task,
            "Broken by the change",
            "plan",
            "/task?id=2",
            "Add the button",
        ],
    );
}

mod needs_firefox {
    use super::*;

    #[test]
    #[ignore = "needs Firefox: run scripts/test.sh"]
    fn firefox_takes_a_night_to_commits() {
        let mut world = World::for_a_night(IN_WORKTREES);
        world.set("TEST_BROWSER", "firefox");
        take_a_night_to_commits(&world);
    }
}

mod needs_nginx {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    #[ignore = "needs Chromium and nginx: run scripts/test.sh"]
    fn chromium_stays_logged_in_behind_a_tls_proxy_through_restarts() {
        let world = World::new();
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, tls_port] = listeners.map(|listener| listener.local_addr().unwrap().port());
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let paths = paths.map(|kind| format!("{kind}_temp_path temp;")).concat();
        world.write(
            "nginx/nginx.conf",
            format!(
                "daemon off; master_process off; user root; pid pid; events {{}}
                http {{ access_log off; {paths} server {{
                    listen 127.0.0.1:{tls_port} ssl; ssl_certificate board.pem; ssl_certificate_key board.key;
                    client_max_body_size 4m;
                    location / {{ proxy_pass http://127.0.0.1:{port}; }}
                }} }}"
            ),
        );
        world.sh("cd ~/nginx; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost -keyout board.key -out board.pem");
        let mut nginx = world.other_command(std::env::var("TEST_NGINX").unwrap());
        nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]);
        let _nginx = Running::start(nginx.arg(world.path("nginx")));
        wait_until("nginx listens", || {
            TcpStream::connect(("127.0.0.1", tls_port)).is_ok()
        });
        let board = world.start(&format!(
            "board --port {port} --origin https://localhost:{tls_port}"
        ));
        world.browse_board(&board, "logins", &[]);
    }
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
    world.write(
        "test.sh",
        "echo running 14 tests; grep -r 'todo!' src && exit 1
        seq 14 | sed 's/.*/test price::basket_& ... ok/'
        echo 'test result: ok. 14 passed; 0 failed; 0 ignored; 0 measured; 0 filtered out'",
    );
    world.sh("cp ~/price.rs src; cp ~/test.sh .; git add .; git commit -qm Prices");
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
