//! The units, `service install`, and the daemon under a real systemd.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::*;

const MANAGER_CONFIG: &str = "/run/manager/.config";

fn systemctl(line: &str) -> Ran {
    run(Command::new("systemctl")
        .arg("--user")
        .args(line.split(' ')))
}

/// An identity with a home of its own, installed as a service.
struct Service {
    world: World,
    unit: String,
}

impl Service {
    fn install(name: &str, drop_in: &str) -> Self {
        let mut world = World::new();
        world.claude("echo $$ >~/session; answer; journal; hold; result");
        let (config, state) = (world.path(CONFIG), world.path(STATE));
        world.configure(&format!(
            "poll_seconds: 3600\nstate_dir: \"{}\"",
            state.display()
        ));
        for (variable, value) in [
            ("XDG_CONFIG_HOME", MANAGER_CONFIG),
            ("AGENT_WORKER_IDENTITY", name),
        ] {
            world.set(variable, value);
        }
        world.set("AGENT_WORKER_CONFIG", config.to_str().unwrap());
        if drop_in.is_empty() {
            world.set("CLAUDE_CODE_OAUTH_TOKEN", "a $token \"from\\ the shell");
        }
        world.run("service install").ok();
        let unit = format!("agent-worker@{name}.service");
        let quick = "[Service]\nWatchdogSec=2\nTimeoutStopSec=1\nRestartSec=0.1";
        world.write(
            &format!("{MANAGER_CONFIG}/systemd/user/{unit}.d/test.conf"),
            format!("{quick}\n{drop_in}\n"),
        );
        Self { world, unit }
    }

    fn control(&self, verb: &str) -> Ran {
        systemctl(&format!("{verb} {}", self.unit))
    }

    fn show(&self, property: &str) -> String {
        self.control(&format!("show --value --property={property}"))
            .ok()
            .stdout
            .trim()
            .to_owned()
    }

    #[track_caller]
    fn wait_for(&self, property: &str, part: &str) {
        wait_until(&format!("{property} of {} has `{part}`", self.unit), || {
            self.show(property).contains(part)
        });
    }

    #[track_caller]
    fn wait_for_log(&self, part: &str) {
        let journal =
            || run(Command::new("journalctl").arg(format!("--user-unit={}", self.unit))).stdout;
        wait_until(&format!("the journal has `{part}`"), || {
            journal().contains(part)
        });
    }

    /// Returns the task's id and the session's pid.
    fn start_session(&self) -> (String, i32) {
        ["held", "go"]
            .iter()
            .for_each(|file| _ = fs::remove_file(self.world.path(file)));
        let id = self.world.ready("t");
        self.world.wait_for_file("held");
        (id, self.world.pid_in("session"))
    }

    /// Waits until systemd has had this many more watchdog pings.
    fn outlast_pings(&self, count: usize) {
        for _ in 0..count {
            let last = self.show("WatchdogTimestampMonotonic");
            wait_until("the next ping", || {
                self.show("WatchdogTimestampMonotonic") != last
            });
        }
    }
}

#[test]
fn no_unit_closes_the_devices_or_the_proc_that_a_session_may_need() {
    let shipped = files_in(&Path::new(PROJECT).join("packaging/systemd"));
    let mut units = Vec::from_iter(shipped.iter().map(|path| fs::read_to_string(path).unwrap()));
    units.push(World::new().run("service install --print").ok().stdout);
    assert_eq!(units.len(), 6);
    for unit in units {
        for key in [
            "ProtectClock",
            "PrivateDevices",
            "DeviceAllow",
            "DevicePolicy",
            "ProtectKernelLogs",
            "ProtectKernelTunables",
        ] {
            assert_lacks(&unit, &format!("\n{key}="));
        }
    }
}

#[test]
fn the_service_gets_the_variables_of_the_shells_tools() {
    let mut world = crate::doctor::healthy();
    world.run("service install").ok();
    let plain = [
        "JAVA_HOME",
        "RUSTUP_HOME",
        "SSL_CERT_FILE",
        "SSH_AUTH_SOCK",
        "DISABLE_TELEMETRY",
    ];
    for name in plain.iter().chain(&["NPM_TOKEN", "WINDOWID"]) {
        world.set(name, "value");
    }
    world.set("PIP_INDEX_URL", "https://me:decoy@py.test");
    assert_has(
        &world.run("doctor").stdout,
        "the unit lacks DISABLE_TELEMETRY, JAVA_HOME",
    );

    world.run("service install").ok();
    let unit = world.read(".config/systemd/user/agent-worker.service");
    plain
        .iter()
        .for_each(|name| assert_has(&unit, &format!("{name}=value")));
    for name in ["NPM_TOKEN", "decoy", "WINDOWID"] {
        assert_lacks(&unit, name);
    }
    let secrets = world.read(".config/agent-worker/config.env");
    assert_has(
        &secrets,
        "NPM_TOKEN=\"value\"\nPIP_INDEX_URL=\"https://me:decoy@py.test\"",
    );
    assert_lacks(&world.run("doctor").stdout, "the unit lacks");
}

#[test]
fn install_keeps_secrets_out_of_the_unit_and_doctor_sees_what_the_unit_lacks() {
    let mut world = crate::doctor::healthy();
    world.run("service install --print").ok();
    assert!(!world.path(".config/systemd").exists());
    let said = world.run("service install").ok().stdout;
    assert_has(&said, "systemctl --user enable --now agent-worker.service");
    assert_has(&said, "loginctl enable-linger");

    world.set("CLAUDE_CODE_OAUTH_TOKEN", "the-login-token");
    fs::rename(
        world.path("bin/claude"),
        world.folder(".local/bin").join("claude"),
    )
    .unwrap();
    world.set(
        "PATH",
        &format!(
            "{}:{}",
            world.path(".local/bin").display(),
            world.env["PATH"]
        ),
    );
    let said = world.run("doctor").exits(1).stdout;
    assert_has(
        &said,
        "this shell has CLAUDE_CODE_OAUTH_TOKEN and the unit lacks it",
    );
    assert_has(
        &said,
        "this shell finds `claude` and the unit's PATH does not",
    );

    world.run("service install").ok();
    let said = world.run("doctor").ok().stdout;
    let user = nix::unistd::User::from_uid(nix::unistd::getuid())
        .unwrap()
        .unwrap()
        .name;
    assert_eq!(
        said.contains("enable-linger"),
        !Path::new("/var/lib/systemd/linger").join(user).exists()
    );
    assert_lacks(
        &world.read(".config/systemd/user/agent-worker.service"),
        "the-login-token",
    );
    assert_eq!(
        world
            .path(".config/agent-worker/config.env")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

mod needs_systemd_and_cgroup {
    use super::*;

    #[test]
    #[ignore = "needs systemd and a cgroup: run scripts/test.sh"]
    fn the_boards_unit_keeps_its_port_and_its_logins_and_logs_no_link() {
        if std::env::var("XDG_CONFIG_HOME").as_deref() != Ok(MANAGER_CONFIG) {
            let mut inside = Command::new(format!("{PROJECT}/scripts/with-systemd.sh"));
            inside
                .arg(std::env::current_exe().unwrap())
                .args(["--ignored", "the_boards_unit_keeps"]);
            return assert_has(&run(&mut inside).ok().stdout, "1 passed");
        }
        let mut service = Service::install("home", "");
        service.unit = "agent-worker-board@home.service".to_owned();
        let world = &service.world;
        assert_has(
            &world.run("service install --board").ok().stdout,
            &service.unit,
        );
        systemctl("daemon-reload").ok();
        service.control("start").ok();
        let wait_for_board = || {
            wait_until("the board listens", || {
                world.run("board --link").code == Some(0)
            })
        };
        wait_for_board();
        let link = world.run("board --link").ok().stdout;
        let (origin, _) = link.split_once("/login").unwrap();
        let get = |address: &str| {
            world.sh(&format!(
                "curl -s --noproxy '*' -b ~/jar -c ~/jar '{}'",
                address.trim()
            ))
        };
        get(&link);
        assert_has(&get(origin), "All is well");

        service.control("restart").ok();
        wait_for_board();
        assert_has(&get(origin), "All is well");
        let journal = run(Command::new("journalctl").arg(format!("--user-unit={}", service.unit)));
        assert_has(&journal.stdout, "the board");
        assert_lacks(&journal.stdout, "token=");
        service.control("stop").ok();
    }

    #[test]
    #[ignore = "needs systemd and a cgroup: run scripts/test.sh"]
    fn two_identities_run_side_by_side_under_systemd() {
        if std::env::var("XDG_CONFIG_HOME").as_deref() != Ok(MANAGER_CONFIG) {
            let mut inside = Command::new(format!("{PROJECT}/scripts/with-systemd.sh"));
            inside
                .arg(std::env::current_exe().unwrap())
                .args(["--ignored", "two_identities_run_side_by_side"]);
            return assert_has(&run(&mut inside).ok().stdout, "1 passed");
        }
        fs::write("/run/login", "token-from-a-credential\n").unwrap();
        let home = Service::install("home", "");
        let work = Service::install("work", "LoadCredential=CLAUDE_CODE_OAUTH_TOKEN:/run/login");
        home.world
            .job("later", "cron: 0 0 29 2 *\nkind: command\nargv: ['true']");
        systemctl("daemon-reload").ok();
        systemctl(&format!("start {} {}", home.unit, work.unit)).ok();
        home.wait_for("StatusText", "idle; next: job later at 20");

        // Both are in a session, for longer than the watchdog's period.
        let ((first, session), (other, other_session)) =
            (home.start_session(), work.start_session());
        home.wait_for("StatusText", "running task 1 of acme");
        home.outlast_pings(5);
        assert_eq!(home.show("NRestarts"), "0");
        for (service, token) in [
            (&home, "a $token \"from\\ the shell"),
            (&work, "token-from-a-credential"),
        ] {
            let env = only(service.world.calls()).env;
            assert_eq!(
                (
                    &env["CLAUDE_CODE_OAUTH_TOKEN"][..],
                    env.get("NOTIFY_SOCKET")
                ),
                (token, None)
            );
        }

        // A crash spares the session, and the next start adopts it.
        signal(home.show("MainPID").parse().unwrap(), Signal::SIGKILL);
        home.wait_for_log("is taken up again");
        assert!(is_alive(session));
        home.world.let_go();
        home.world.wait_for_stage(&first, "review");
        assert_eq!(
            (
                text(&home.world.only_run()["outcome"]),
                home.world.calls().len()
            ),
            ("succeeded", 1)
        );

        // The kernel kills a session, as it would for memory.
        signal(other_session, Signal::SIGKILL);
        work.world.wait_for_stage(&other, "review");
        assert_has(&work.world.only_run()["reasons"].to_string(), "SIGKILL");
        assert_eq!(work.show("OOMPolicy"), "continue");

        work.world.run("pause").ok();
        work.wait_for("StatusText", "on hold (stop)");
        work.world.run("resume").ok();

        home.control("reload").ok();
        home.wait_for_log("reloaded");

        // A loop that is stuck, here on the store's lock, starves the watchdog.
        home.world.run("task add t --workplace later --ready").ok();
        home.wait_for_log("is skipped");
        wait_until("the pass is over", || {
            home.world.run("status").stdout.contains("skipped task")
        });
        let store = rusqlite::Connection::open(home.world.state("store.db")).unwrap();
        store.execute_batch("BEGIN IMMEDIATE").unwrap();
        home.world.folder("root/later");
        home.control("reload").ok();
        home.wait_for_log("Watchdog timeout");
        drop(store);
        home.world.wait_for_stage("2", "review");

        // A stop waits for the run, past TimeoutStopSec, and leaves no process.
        let ((last, session), group) = (home.start_session(), home.show("ControlGroup"));
        home.control("stop --no-block").ok();
        home.wait_for("ActiveState", "deactivating");
        work.outlast_pings(4);
        assert!(is_alive(session));
        home.world.let_go();
        home.wait_for("ActiveState", "inactive");
        assert_eq!(
            (&home.show("Result")[..], &home.world.stage(&last)[..]),
            ("success", "review")
        );
        wait_until("its cgroup is gone", || {
            !Path::new(&format!("/sys/fs/cgroup{group}")).exists()
        });
        assert_eq!(
            (&work.show("ActiveState")[..], &work.show("NRestarts")[..]),
            ("active", "0")
        );

        home.world.configure("nonsense: 1");
        home.control("start").exits(1);
        assert_eq!(
            (
                &home.show("ActiveState")[..],
                &home.show("ExecMainStatus")[..]
            ),
            ("failed", "2")
        );
    }
}

mod needs_bubblewrap_and_systemd_and_cgroup {
    use super::*;

    /// The manager is a user's, so the system units only lend it the keys that harden them.
    #[test]
    #[ignore = "needs bubblewrap, systemd and a cgroup: run scripts/test.sh"]
    fn the_sandbox_works_under_both_kinds_of_unit() {
        if std::env::var("XDG_CONFIG_HOME").as_deref() != Ok(MANAGER_CONFIG) {
            let mut inside = Command::new(format!("{PROJECT}/scripts/with-systemd.sh"));
            inside
                .arg(std::env::current_exe().unwrap())
                .args(["--ignored", "the_sandbox_works_under_both"]);
            return assert_has(&run(&mut inside).ok().stdout, "1 passed");
        }
        let system = fs::read_to_string(format!(
            "{PROJECT}/packaging/systemd/system/agent-worker.service"
        ))
        .unwrap();
        let (_, hardening) = system.split_once("\nNoNewPrivileges=yes\n").unwrap();
        let (hardening, _) = hardening.split_once("[Install]").unwrap();
        for (name, drop_in) in [("user", ""), ("system", hardening)] {
            let mut service = Service::install(name, drop_in);
            let world = &mut service.world;
            world.sandbox = Some("enabled: true".to_owned());
            world.configure(&format!("state_dir: \"{}\"", world.path(STATE).display()));
            world.claude("echo $HOME >home; journal; result");
            systemctl("daemon-reload").ok();
            service.control("start").ok();
            let id = service.world.ready("t");
            service.world.wait_for_stage(&id, "review");
            assert_eq!(service.world.read("root/api/home"), "/sandbox/home\n");
            service.control("stop").ok();
        }
    }
}

mod needs_systemd {
    use super::*;

    #[test]
    #[ignore = "needs systemd: run scripts/test.sh"]
    fn systemd_finds_no_fault_in_any_unit() {
        let mut world = World::new();
        world.set("XDG_RUNTIME_DIR", world.folder("run").to_str().unwrap());
        world.write(
            "user/installed.service",
            world.run("service install --print").ok().stdout,
        );
        let shipped = Path::new(PROJECT).join("packaging/systemd");
        for path in files_in(&shipped) {
            let unit = fs::read_to_string(&path)
                .unwrap()
                .replace("/usr/bin/agent-worker", BINARY);
            world.write(path.strip_prefix(&shipped).unwrap().to_str().unwrap(), unit);
        }
        for (manager, count) in [("user", 4), ("system", 2)] {
            let units = files_in(&world.path(manager));
            assert_eq!(units.len(), count);
            let mut verify = world.other_command("systemd-analyze");
            run(verify
                .args(["verify", "--recursive-errors=no", &format!("--{manager}")])
                .args(units))
            .ok();
        }
    }
}
