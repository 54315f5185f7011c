//! A sandboxed child's network. Each server is the test's own, on loopback.

use serde_json::json;

use crate::support::gateway::{Gateway, PASSWORD};
use crate::support::http::{self, Response};
use crate::support::sandbox::*;
use crate::support::*;

/// Returns its port.
fn server() -> String {
    let url = http::serve(|_| Some(Response::json(200, &json!("served"))));
    url.rsplit(':').next().unwrap().to_owned()
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn of_this_machine_only_a_listed_port_is_reached() {
    let (listed, other) = (server(), server());
    let direct = |host: &str, port: &str| format!("curl -fsS --noproxy '*' http://{host}:{port}");
    let proxied = |flags: &str, host: &str, port: &str| {
        format!("curl -fsS --noproxy '' {flags} http://{host}:{port}")
    };
    let lines = [
        direct("localhost", &listed),
        direct("127.0.0.1", &listed),
        proxied("", "localhost", &listed),
        proxied("-p", "localhost", &listed),
        direct("127.0.0.1", &other),
        proxied("", "localhost", &other),
        proxied("-p", "127.0.0.1", &other),
        proxied("", "0x7f.1", &other),
        proxied("", "0.0.0.0", &other),
    ];
    let labels: Vec<String> = (0..lines.len())
        .map(|number| format!("line-{number}"))
        .collect();
    let tries: Vec<Try> = labels
        .iter()
        .zip(&lines)
        .map(|(label, line)| (&label[..], &line[..]))
        .collect();
    let hosts = format!("hosts: [\"*\", \"localhost:{listed}\"]");
    assert_walls(
        |is_on| World::with_sandbox(is_on, &hosts, IN_PLACE),
        &tries[..4],
        &tries[4..],
    );
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_sessions_own_servers_work_and_are_its_own() {
    let taken = server();
    let serve = format!(
        "coproc python3 -u -m http.server --bind 127.0.0.1 {taken}; read -r <&\"${{COPROC[0]}}\"
        curl -fsS http://localhost:{taken}/src/lib.rs | grep two"
    );
    let tries = [("own-server", &serve[..])];
    assert_eq!(
        World::with_sandbox(true, "", IN_PLACE).session_can(&tries),
        names(&tries)
    );
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_list_narrows_the_hosts_and_the_receipt_names_both_kinds() {
    let allowed = [
        (
            "plain",
            "curl -fsS -H 'Host: other.test' http://packages.test/file | grep served",
        ),
        ("tls", "curl -fsS https://packages.test/file | grep served"),
    ];
    let barred = [
        ("other-plain", "curl -fsS http://other.test/file"),
        ("other-tls", "curl -fsS https://other.test/file"),
        (
            "password",
            "cat /proc/[0-9]*/environ | grep -a gateway-passwor[d]",
        ),
    ];
    for is_on in [true, false] {
        let mut world = World::with_sandbox(is_on, "hosts: [Packages.test]", IN_PLACE);
        let gateway = Gateway::start(&mut world);
        world.write("served/file", "served");
        let all = [&allowed[..], &barred].concat();
        assert_eq!(
            world.session_can(&all),
            names(if is_on { &allowed } else { &all })
        );
        if !is_on {
            assert_lacks(&world.receipt(), "Sandbox:");
            continue;
        }
        assert_has(
            &world.receipt(),
            "Sandbox: reached packages.test\nRefused: other.test (to allow it, add it to `sandbox.hosts`)",
        );
        let hosts = &world.only_run()["hosts"];
        assert_eq!(
            [&hosts["reached"], &hosts["refused"]],
            [&json!(["packages.test"]), &json!(["other.test"])]
        );
        let requests = gateway.requests();
        assert_eq!(requests.len(), 2);
        for request in requests {
            assert_eq!(
                request.headers["proxy-authorization"],
                "Basic b3BlcmF0b3I6Z2F0ZXdheS1wYXNzd29yZA=="
            );
            assert_has(&request.headers["host"], "packages.test");
        }
        assert_lacks(&world.all_state(), PASSWORD);
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn with_no_list_any_name_passes_and_a_failed_check_names_what_it_was_refused() {
    let port = server();
    let keys = format!(
        "repair_rounds: 0, checks: [{{ name: c, argv: [curl, -fsS, --noproxy, '', 'http://localhost:{port}'] }}]"
    );
    let mut world = World::with_sandbox(true, "", &keys);
    Gateway::start(&mut world);
    world.write("served/file", "served");
    let tries = [("any", "curl -fsS https://other.test/file")];
    assert_eq!(world.session_can(&tries), names(&tries));
    let receipt = world.receipt();
    assert_has(&receipt, "Sandbox: reached other.test\n");
    assert_has(
        &receipt,
        &format!("exited with code 22 after the sandbox refused localhost:{port} (to allow it"),
    );
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn large_and_many_downloads_arrive_whole() {
    let mut world = World::with_sandbox(true, "", IN_PLACE);
    Gateway::start(&mut world);
    world.sh("head -c 20M /dev/urandom >~/served/big; md5sum <~/served/big >sum; echo served >~/served/small");
    let tries = [
        (
            "plain",
            "curl -fsS http://packages.test/big | md5sum | cmp - sum",
        ),
        (
            "tls",
            "curl -fsS https://packages.test/big | md5sum | cmp - sum",
        ),
        (
            "many",
            "test $(curl -fsS -Z --parallel-immediate --parallel-max 200 'https://packages.test/small#[1-400]' | wc -l) = 400",
        ),
    ];
    assert_eq!(world.session_can(&tries), names(&tries));
}
