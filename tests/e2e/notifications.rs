//! Webhooks, programs and the heartbeat.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::http::{Request, Response, serve};
use crate::support::*;

/// A server that answers with `statuses` in turn and then with 200, where 0 is never. Its URL goes
/// into `variable`.
fn receiver(
    world: &mut World,
    variable: &str,
    statuses: &'static [u16],
) -> impl Fn() -> Vec<Request> + use<> {
    let requests = Arc::<Mutex<Vec<Request>>>::default();
    let seen = requests.clone();
    let url = serve(move |request| {
        seen.lock().unwrap().push(request);
        let status = statuses
            .get(seen.lock().unwrap().len() - 1)
            .copied()
            .unwrap_or(200);
        while std::hint::black_box(status) == 0 {
            std::thread::park();
        }
        Some(Response::json(status, &json!({})))
    });
    world.set(variable, &format!("{url}/secret-path"));
    move || requests.lock().unwrap().clone()
}

#[test]
fn an_item_is_sent_once_to_each_channel_retried_and_remembered_across_restarts() {
    let mut world = World::new();
    let received = receiver(&mut world, "HOOK", &[500]);
    world.configure("notify: [{ webhook_url_env: HOOK }, { argv: [sh, -c, 'cat >>~/told'] }]");
    world.claude("answer; exit 1");
    let id = world.ready("<!channel> @everyone \u{1b}[2J");
    let said = world.run("once").exits(1).stderr;
    assert_has(
        &said,
        "cannot notify through the webhook in HOOK: it answered 500",
    );
    // Unless the last round, as `once` ended, has got through already.
    assert_eq!(
        world.run("status").stdout.contains("notify failing"),
        received().len() == 1
    );
    (0..2).for_each(|_| _ = world.run("once").ok());
    assert_eq!((received().len(), world.lines("told").len()), (2, 1));
    assert_lacks(
        &(said + &world.all_state() + &only(world.calls()).env.into_values().collect::<String>()),
        "secret-path",
    );

    let (body, told) = (
        &received()[1].body,
        serde_json::from_str::<Value>(&world.read("told")).unwrap(),
    );
    for field in ["text", "content", "message"] {
        assert!(
            text(&body[field]).contains("failed run of task 1")
                && !text(&body[field]).contains(['\u{1b}'])
                && !text(&body[field]).contains("@everyone")
        );
    }
    assert_lacks(text(&body["text"]), "<!channel>");
    assert_eq!(
        (text(&told["kind"]), text(&told["subject"])),
        ("failed_run", &id[..])
    );

    world.run(&format!("task release {id}")).ok();
    world.run("once").exits(1);
    world.run("digest --send").ok();
    assert_eq!(received().len(), 4);
    assert_has(text(&received()[3].body["content"]), "## Needs attention");
}

#[test]
fn the_heartbeat_goes_on_through_a_session_and_stops_when_the_store_fails() {
    let mut world = World::new();
    let received = receiver(&mut world, "HEART", &[]);
    world.configure("heartbeat_url_env: HEART\npoll_seconds: 0.05");
    world.claude("journal; hold; result");
    let id = world.ready("t");
    let daemon = world.start_and_hold("run");
    let before = received().len();
    wait_until("it pings during the session", || {
        received().len() > before + 3
    });
    world.let_go();
    world.wait_for_stage(&id, "review");
    world.edit_store("ALTER TABLE jobs RENAME TO gone");
    daemon.wait_for("nothing can start");
    daemon.stop().ok();
    let before = received().len();
    world.run("once").exits(1);
    assert_eq!(received().len(), before);
}

#[test]
fn a_skipped_task_is_notified_once_however_many_tasks_overtake_it() {
    let world = World::new();
    world.configure("notify: [{ argv: [sh, -c, 'cat >>~/told'] }]");
    world.folder("root/gone");
    world.run("task add skipped --workplace gone --ready").ok();
    std::fs::remove_dir(world.path("root/gone")).unwrap();
    world.run("once").ok();
    for _ in 0..3 {
        let urgent = "task add urgent --workplace api --priority 1 --ready";
        world.run(urgent).ok();
        world.run("once").ok();
        let inbox = &world.json("status")["attention"];
        assert_eq!(inbox[0]["kind"], "skipped_task");
        world.run("once").ok();
    }
    assert_eq!(world.lines("told").len(), 1);
}

#[test]
fn a_webhook_that_asks_for_a_pause_gets_it() {
    let mut world = World::new();
    let posts = Arc::<Mutex<usize>>::default();
    let counted = posts.clone();
    let url = serve(move |_| {
        *counted.lock().unwrap() += 1;
        let mut response = Response::json(429, &json!({}));
        response.headers.push(("retry-after".into(), "3000".into()));
        Some(response)
    });
    world.set("HOOK", &url);
    world.configure("notify: [{ webhook_url_env: HOOK }]");
    world.claude("answer; exit 1");
    for title in ["one", "two"] {
        world.ready(title);
        world.run("once");
    }
    assert_has(
        &world.run("digest --send").exits(1).stderr,
        "no requests until",
    );
    assert_eq!(*posts.lock().unwrap(), 1);
}

#[test]
fn a_heartbeat_for_a_check_that_does_not_exist_is_in_the_inbox() {
    let mut world = World::new();
    let url = serve(|request| {
        let body = if request.path == "/typo" {
            "OK (not found)"
        } else {
            "OK"
        };
        Some(Response {
            status: 200,
            headers: vec![],
            body: body.into(),
        })
    });
    world.configure("heartbeat_url_env: BEAT");
    for (path, is_reported) in [("typo", true), ("right", false)] {
        world.set("BEAT", &format!("{url}/{path}"));
        world.run("once").ok();
        assert_eq!(
            world.run("status").stdout.contains("OK (not found)"),
            is_reported
        );
    }
}

mod needs_ntfy {
    use super::*;

    #[test]
    #[ignore = "needs ntfy: run scripts/test.sh"]
    fn ntfy_shows_an_item_and_the_digest_as_plain_text() {
        let mut world = World::new();
        let address = std::net::TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let mut ntfy = world.other_command(std::env::var("TEST_NTFY").unwrap());
        let _server = Running::start(ntfy.args(["serve", &format!("--listen-http={address}")]));
        wait_until("ntfy listens", || {
            std::net::TcpStream::connect(address).is_ok()
        });
        world.set("HOOK", &format!("http://{address}/night"));
        world.configure("notify: [{ webhook_url_env: HOOK }]");
        world.claude("answer; exit 1");
        let title = "Mend parse_date for a*b <i> {{.message}}";
        world.ready(title);
        world.run("once");
        world.run("digest --send").ok();

        let polled = run(world
            .other_command("curl")
            .args(["-s", &format!("http://{address}/night/json?poll=1")]));
        let messages: Vec<Value> = polled
            .ok()
            .stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        assert_eq!(messages.len(), 2);
        for message in messages {
            assert_has(text(&message["message"]), title);
            assert_lacks(text(&message["message"]), "\\");
            assert_lacks(text(&message["message"]), "##");
        }
    }
}

mod slow {
    use super::*;

    #[test]
    fn a_webhook_that_hangs_holds_up_no_run_and_the_daemon_tries_again() {
        let mut world = World::new();
        let received = receiver(&mut world, "HOOK", &[0]);
        world.configure("notify: [{ webhook_url_env: HOOK }]\npoll_seconds: 3600");
        world.job("broken", "kind: nonsense");
        let daemon = world.daemon();
        wait_until("the webhook hangs", || received().len() == 1);
        world.wait_for_stage(&world.ready("t"), "review");
        assert_eq!(received().len(), 1);
        wait_until("it is tried again", || received().len() == 2);
        assert_has(&daemon.stop().ok().stderr, "no answer came in time");
    }
}
