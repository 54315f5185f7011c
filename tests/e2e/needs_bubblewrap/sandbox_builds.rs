//! Real package managers build inside the sandbox, from a package server of the test's own.

use crate::support::gateway::Gateway;
use crate::support::*;

/// `publish` fills the folder `served`, and sets the owner's tools up for it.
fn with_a_package_server(sandbox: &str, publish: &str) -> World {
    let mut world = World::with_sandbox(true, sandbox, IN_WORKTREES);
    let toolchain = std::env::var("TEST_TOOLCHAIN").expect("run this through scripts/test.sh");
    let path = format!("{toolchain}/bin:{}", world.env["PATH"]);
    world.set("PATH", &path);
    Gateway::start(&mut world);
    world.sh(&format!("cd ~/served; {publish}"));
    world
}

/// From `init` in the checkout that `project` fills, through a rehearsal and a session that runs `work`,
/// to a commit.
#[track_caller]
fn assert_lands(world: &World, project: &str, work: &str, verdict: &str) {
    world.sh(&format!(
        "{project}\ngit add .; git commit -qm project; rm ~/{CONFIG}; agent-worker init"
    ));
    let rehearsed = world.run("doctor --rehearse api").ok().stdout;
    assert_lacks(&rehearsed, "warn  rehearsal");
    world.claude(&format!("{work}; journal; result"));
    world.ready("t");
    world.run("once").ok();
    assert_has(&world.receipt(), &format!("Verdict: {verdict}\n"));
    assert_has(&world.receipt(), "Sandbox: reached packages.test\n");
    world.run("task accept 1").ok();
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_cargo_workspace_goes_from_init_to_a_commit() {
    let publish = r#"mkdir -p answer-1.0.0/src an/sw ~/.cargo; cd answer-1.0.0
        printf '[package]\nname = "answer"\nversion = "1.0.0"\nedition = "2021"\n' >Cargo.toml
        echo 'pub const IT: u32 = 42;' >src/lib.rs; cd ..; tar czf answer.crate answer-1.0.0
        echo '{"dl":"https://packages.test/{crate}.crate"}' >config.json
        sum=$(sha256sum answer.crate | cut -d' ' -f1)
        echo '{"name":"answer","vers":"1.0.0","deps":[],"features":{},"cksum":"'$sum'"}' >an/sw/answer
        printf '[source.crates-io]\nreplace-with = "own"\n[source.own]\nregistry = "sparse+https://packages.test/"\n' >~/.cargo/config.toml"#;
    let project = r#"echo >src/lib.rs; cargo init --lib --quiet; echo '[workspace]' >>Cargo.toml
        cargo new --lib --quiet member; echo 'answer = "1"' >>member/Cargo.toml; cargo generate-lockfile --quiet
        echo 'pub fn it() -> u32 { answer::IT - 1 }' >member/src/lib.rs; rm -r ~/.cargo/registry"#;
    let work = r#"sed -i 's/ - 1//' member/src/lib.rs; echo '#[test] fn is_whole() { assert_eq!(it(), 42) }' >>member/src/lib.rs; cargo check"#;
    let world = with_a_package_server("", publish);
    assert_lands(
        &world,
        project,
        work,
        "1 test passed; is_whole fails without the change",
    );
    assert!(!world.path(".cargo/registry").exists());
}

mod needs_npm {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap and a system-wide npm: run scripts/test.sh"]
    fn an_npm_project_goes_from_init_to_a_commit_and_runs_no_script_that_its_owner_forbids() {
        let publish = r#"mkdir package; echo 'module.exports = 42' >package/index.js
        echo '{"name":"answer","version":"1.0.0","scripts":{"install":"exit 1"}}' >package/package.json; tar czf answer.tgz package
        echo '{"name":"answer","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":
            {"name":"answer","version":"1.0.0","hasInstallScript":true,"dist":{"tarball":"https://packages.test/answer.tgz"}}}}' >answer
        printf 'registry=https://packages.test/\nignore-scripts=true\naudit=false\ncafile=%s\n' "$NODE_EXTRA_CA_CERTS" >~/.npmrc"#;
        let project = r#"echo '{"dependencies":{"answer":"1"},"scripts":{"test":"node --test"}}' >package.json
        echo node_modules >.gitignore; echo 'module.exports = require("answer") - 1' >it.js
        echo 'require("node:test")("loads", () => require("./it"))' >it.test.js"#;
        let work = r#"sed -i 's/ - 1//' it.js; echo 'require("node:test")("is whole", () => require("assert").equal(require("./it"), 42))' >>it.test.js"#;
        let world = with_a_package_server("", publish);
        assert_lands(
            &world,
            project,
            work,
            "2 tests passed; is whole fails without the change",
        );
    }
}

mod needs_pip {
    use super::*;

    /// The private index has the package `answer`, and the public one has an older namesake.
    const PUBLISH: &str = r#"for pair in private:2.0 public:1.0; do
        index=${pair%:*} version=${pair#*:}; info=answer-$version.dist-info wheel=answer-$version-py3-none-any.whl
        mkdir -p $index/answer $info; echo "IT = '$index'" >answer.py; touch $info/RECORD
        printf 'Metadata-Version: 2.1\nName: answer\nVersion: %s\n' $version >$info/METADATA
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >$info/WHEEL
        python3 -m zipfile -c $wheel answer.py $info; echo "<a href='/$wheel'>answer</a>" >$index/answer/index.html
        done; mv public simple"#;
    const SETUP: &str = "isolation: worktree, \
        setup: [python3, -m, pip, install, --no-input, --disable-pip-version-check, --retries=0, --target=target, answer]";

    /// Returns what the session found installed, or else what the worker said.
    fn installed_with(setting: &str, sandbox: &str) -> String {
        let world = with_a_package_server(sandbox, PUBLISH);
        world.configure_sandboxed(&World::org(SETUP));
        world.write(".config/pip/pip.conf", format!("[global]\n{setting}\n"));
        world.write(".netrc", "machine other.test login me password decoy");
        world.claude("cp target/answer.py ~/installed; journal; result");
        world.ready("t");
        let said = world.run("once").stderr;
        assert_lacks(&world.all_state(), "decoy");
        std::fs::read_to_string(world.in_childs_home("installed")).unwrap_or(said)
    }

    #[test]
    #[ignore = "needs bubblewrap and a system-wide pip: run scripts/test.sh"]
    fn pip_takes_a_package_from_the_private_index() {
        let setting = "index-url = https://me:decoy@packages.test/private";
        assert_eq!(installed_with(setting, ""), "IT = 'private'\n");
    }

    #[test]
    #[ignore = "needs bubblewrap and a system-wide pip: run scripts/test.sh"]
    fn a_further_index_that_is_out_of_reach_fails_and_the_public_one_does_not_stand_in() {
        for (address, sandbox, cure) in [
            (
                "https://packages.test",
                "hosts: [pypi.org]",
                "add it to `sandbox.hosts`",
            ),
            ("http://localhost:8123", "", "localhost:8123 (to allow it"),
            ("https://me:decoy@packages.test", "", "`sandbox.read`"),
            ("https://other.test", "", "`sandbox.read`"),
        ] {
            let said = installed_with(&format!("extra-index-url = {address}/private"), sandbox);
            assert_has(&said, cure);
        }

        let world = with_a_package_server("hosts: [pypi.org]", PUBLISH);
        world.configure_sandboxed(&World::org(
            &SETUP.replace("answer]", "-r, requirements.txt]"),
        ));
        world.sh("printf -- '--extra-index-url https://packages.test/private\nanswer' >requirements.txt; git add .; git commit -qm r");
        assert_has(
            &world.run("doctor --rehearse api").exits(1).stdout,
            "refused packages.test",
        );

        let world = with_a_package_server("hosts: [pypi.org]", PUBLISH);
        let flag = "--extra-index-url, 'https://packages.test/private', answer]";
        world.configure_sandboxed(&World::org(&SETUP.replace("answer]", flag)));
        assert_has(
            &world.run("doctor --rehearse api").exits(1).stdout,
            "refused packages.test",
        );
    }
}
