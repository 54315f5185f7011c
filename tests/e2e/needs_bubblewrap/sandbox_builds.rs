//! Real package managers build inside the sandbox, from a package server of the test's own.

use crate::support::gateway::Gateway;
use crate::support::sandbox::*;
use crate::support::*;

/// `publish` fills the folder `served`, and the session runs `build` in a checkout.
fn assert_builds(publish: &str, build: &str, cache: &str) {
    let mut world = World::with_sandbox(true, "hosts: [packages.test]", IN_PLACE);
    let toolchain = std::env::var("TEST_TOOLCHAIN").expect("run this through scripts/test.sh");
    let path = format!("{toolchain}/bin:{}", world.env["PATH"]);
    world.set("PATH", &path);
    Gateway::start(&mut world);
    world.sh(&format!("cd ~/served; {publish}"));

    let tries = [("build", build)];
    assert_eq!(world.session_can(&tries), names(&tries));
    assert_has(&world.receipt(), "Sandbox: reached packages.test\n");
    assert!(world.in_childs_home(cache).exists());
    assert!(!world.path(cache).exists());
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn cargo_builds_inside() {
    let publish = r#"mkdir -p answer-1.0.0/src an/sw; cd answer-1.0.0
        printf '[package]\nname = "answer"\nversion = "1.0.0"\nedition = "2021"\n' >Cargo.toml
        echo 'pub const IT: u32 = 42;' >src/lib.rs; cd ..; tar czf answer.crate answer-1.0.0
        echo '{"dl":"https://packages.test/{crate}.crate"}' >config.json
        sum=$(sha256sum answer.crate | cut -d' ' -f1)
        echo '{"name":"answer","vers":"1.0.0","deps":[],"features":{},"cksum":"'$sum'"}' >an/sw/answer"#;
    let build = r#"cargo new --vcs none app && cd app &&
        echo 'answer = { version = "1", registry = "own" }' >>Cargo.toml &&
        echo 'fn main() { println!("{}", answer::IT) }' >src/main.rs &&
        CARGO_REGISTRIES_OWN_INDEX=sparse+https://packages.test/ cargo run | grep 42"#;
    assert_builds(publish, build, ".cargo/registry");
}

mod needs_npm {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap and a system-wide npm: run scripts/test.sh"]
    fn npm_builds_inside() {
        let publish = r#"mkdir package; echo 'module.exports = 42' >package/index.js
        echo '{"name":"answer","version":"1.0.0"}' >package/package.json; tar czf answer.tgz package
        echo '{"name":"answer","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":
            {"name":"answer","version":"1.0.0","dist":{"tarball":"https://packages.test/answer.tgz"}}}}' >answer"#;
        let build = r#"echo '{}' >package.json &&
        npm install --no-audit --cafile "$NODE_EXTRA_CA_CERTS" --registry https://packages.test answer &&
        node -p 'require("answer")' | grep 42"#;
        assert_builds(publish, build, ".npm");
    }
}

mod needs_pip {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap and a system-wide pip: run scripts/test.sh"]
    fn pip_builds_inside() {
        let publish = r#"mkdir -p simple/answer answer-1.0.dist-info; echo 'IT = 42' >answer.py; cd answer-1.0.dist-info
        printf 'Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n' >METADATA; touch RECORD
        printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL; cd ..
        python3 -m zipfile -c answer-1.0-py3-none-any.whl answer.py answer-1.0.dist-info
        echo '<a href="/answer-1.0-py3-none-any.whl">answer</a>' >simple/answer/index.html"#;
        let build = r#"export PIP_BREAK_SYSTEM_PACKAGES=1 PIP_CONFIG_FILE=/dev/null PIP_DISABLE_PIP_VERSION_CHECK=1
        python3 -m pip install --user --index-url https://packages.test/simple answer &&
        python3 -c 'import answer; print(answer.IT)' | grep 42"#;
        assert_builds(publish, build, ".local/lib");
    }
}
