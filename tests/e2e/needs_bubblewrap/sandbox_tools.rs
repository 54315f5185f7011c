//! What the owner's tools find through HOME and their variables, they find inside, less the secrets.

use std::os::unix::fs::symlink;

use crate::support::sandbox::*;
use crate::support::*;

fn set_to_path(world: &mut World, name: &str, path: &str) {
    world.set(name, &world.path(path).display().to_string());
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn settings_and_variables_carry_over_without_their_secrets() {
    let world = |is_on| {
        let keys = "checks: [{ name: c, argv: [madeup] }]";
        let mut world = World::with_sandbox(is_on, "", keys);
        world.program("bin/madeup", "true");
        for (path, content) in [
            (
                "dotfiles/npmrc",
                "\u{feff}ignore-scripts=true\r\n//npm.test/:_authToken=decoy\r\n",
            ),
            (
                ".config/uv/uv.toml",
                "index-url = 'https://me:decoy@py.test/simple'",
            ),
            (
                ".m2/settings.xml",
                "<settings><mirror>kept</mirror><password>\ndecoy</password></settings>",
            ),
            (
                "elsewhere/cargo/config.toml",
                "offline = true\ntoken = 'decoy'",
            ),
            ("elsewhere/cargo/credentials.toml", "decoy"),
            ("elsewhere/cargo/registry/private.crate", "decoy"),
            (".config/madeup/config.yaml", "mirror: kept"),
            ("ca.pem", "-----BEGIN CERTIFICATE-----"),
            (".config/gh/hosts.yml", "user: decoy"),
            (".aws/config", "region = decoy"),
            (".bashrc", "export X=decoy"),
            (".netrc", "decoy"),
            ("work-pip", "index-url = https://me:decoy@work.test"),
            (
                ".sdkman/candidates/maven/3/conf/settings.xml",
                "<a><password>decoy</password></a>",
            ),
            (".npm-cache.json", &" ".repeat(2 << 20)),
        ] {
            world.write(path, content);
        }
        symlink("dotfiles/npmrc", world.path(".npmrc")).unwrap();
        let cafile = format!("cafile \"{}\"", world.path("ca.pem").display());
        world.write(".yarnrc", cafile);
        set_to_path(&mut world, "CARGO_HOME", "elsewhere/cargo");
        set_to_path(&mut world, "PIP_CONFIG_FILE", "work-pip");
        set_to_path(&mut world, "UV_CACHE_DIR", ".cache/of-uv");
        for (name, value) in [
            ("GOPROXY", "https://me:decoy@go.test"),
            ("npm_config_before", "2026-01-01"),
            ("CARGO_REGISTRIES_OWN_TOKEN", "decoy"),
            ("ANYTHING", "decoy"),
        ] {
            world.set(name, value);
        }
        world
    };
    let allowed = [
        ("npm", "grep ignore-scripts=true ~/.npmrc"),
        ("uv", "grep py.test/simple ~/.config/uv/uv.toml"),
        ("pip", r#"grep work.test "$PIP_CONFIG_FILE""#),
        ("maven", "grep kept ~/.m2/settings.xml"),
        ("cargo", r#"grep offline "$CARGO_HOME/config.toml""#),
        ("a-checks-program", "grep kept ~/.config/madeup/config.yaml"),
        ("certificate", r#"grep CERT "$(cut -d'"' -f2 ~/.yarnrc)""#),
        ("variables", "env | grep go.test && env | grep before=2026"),
        (
            "caches",
            r#"mkdir -p "$UV_CACHE_DIR/x" "$CARGO_HOME/git" ~/.m2/repository"#,
        ),
    ];
    let barred = [
        ("secret-in-a-variable", "env | grep decoy"),
        (
            "secret-through-home",
            "grep -Rs decoy ~/.[a-z]*rc ~/.config ~/.m2 ~/.aws ~/elsewhere | grep .",
        ),
        (
            "secret-by-its-path",
            r#"cd "$REAL"; grep -Rs decoy .[a-z]*rc .config .m2 .sdkman work-pip elsewhere dotfiles | grep ."#,
        ),
        ("write-settings", "echo >>~/.npmrc"),
    ];
    assert_walls(world, &allowed, &barred);
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn toolchains_and_their_versions_are_the_owners_and_more_can_be_installed_beside_them() {
    let mut world = World::with_sandbox(true, "", IN_PLACE);
    let manager = r#"exec ~/.local/share/mise/installs/node/"$(cut -d'"' -f2 ~/.config/mise/config.toml)"/bin/node"#;
    world.program(".local/share/mise/shims/node", manager);
    world.program(".local/share/mise/installs/node/24/bin/node", "echo v24");
    world.write(".config/mise/config.toml", "node = \"24\"");
    world.write(".local/lib/python3.11/site-packages/tool.py", "");
    world.write(".local/share/uv/python/3.12/python", "");
    world.write("apps/lint/lib/rules", "");
    world.program(
        "apps/lint/bin/lint",
        r#"cat "$(dirname "$(realpath "$0")")/../lib/rules""#,
    );
    symlink(world.path("apps/lint/bin/lint"), world.path("bin/lint")).unwrap();
    let shims = world.path(".local/lib/../share/mise/shims");
    world.set(
        "PATH",
        &format!("{}:{}", shims.display(), world.env["PATH"]),
    );

    let tries = [
        ("version", "node | grep v24"),
        ("linked", "lint"),
        (
            "user-site",
            "cd ~/.local/lib/python3.11/site-packages && cat tool.py && touch more.py",
        ),
        (
            "pythons",
            "cd ~/.local/share/uv/python && cat 3.12/python && mkdir 3.13",
        ),
    ];
    assert_eq!(world.session_can(&tries), names(&tries));
    assert!(!world.path(".local/share/uv/python/3.13").exists());
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn what_is_granted_is_found_through_home_for_as_long_as_it_is() {
    let grants = "read: [~/.cache/ms-playwright, ~/.npmrc], write: [~/scratch]";
    let mut world = World::with_sandbox(true, grants, IN_PLACE);
    world.write(".cache/ms-playwright/browser", "");
    world.write(".npmrc", "_authToken=granted");
    world.folder("scratch");
    let by_hand = world.in_childs_home(".npmrc");
    world.write(by_hand.to_str().unwrap(), "put there by hand");
    let tries = [
        ("folder", "cat ~/.cache/ms-playwright/browser"),
        ("secret", "grep granted ~/.npmrc"),
        (
            "write",
            r#"touch ~/scratch/new && test -e "$REAL/scratch/new""#,
        ),
    ];
    assert_eq!(world.session_can(&tries), names(&tries));
    assert_eq!(
        world.read(by_hand.with_file_name(".npmrc.set-aside")),
        "put there by hand"
    );

    world.sandbox = Some("enabled: true".to_owned());
    world.configure_sandboxed(&World::org(IN_PLACE));
    let own = [("own", "mkdir ~/.cache/ms-playwright")];
    assert_eq!(world.session_can(&[&tries[..], &own].concat()), names(&own));
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_token_in_a_remotes_url_is_hidden_and_the_folders_in_memory_are_bounded() {
    for isolation in [IN_PLACE, IN_WORKTREES] {
        let world = |is_on| {
            let world = World::with_sandbox(is_on, "", isolation);
            world.sh("git remote add hub https://me:decoy@example.com/api.git
                git config http.extraheader 'Authorization: Basic decoy'");
            world
        };
        let quarter = "$(awk '/MemTotal/ { print int($2 / 4) }' /proc/meminfo)";
        let is_large = format!(
            "for folder in /tmp /var/tmp /dev /dev/shm ~/.claude; do
                test -w $folder && test $(df -k --output=size $folder | tail -n 1) -gt {quarter} && exit; done; false"
        );
        let allowed = [
            ("remote", "git remote -v | grep example.com/api.git"),
            (
                "scratch",
                "f=$(mktemp -p /dev/shm) && echo >$f >/dev/null && rm $f",
            ),
        ];
        let barred = [
            ("config", "git config --list --local | grep decoy"),
            ("variables", "env | grep decoy"),
            ("memory", &is_large),
        ];
        assert_walls(world, &allowed, &barred);
    }
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn certificates_are_shown_and_keys_hidden_where_opensuse_and_fedora_have_them() {
    let world = World::with_sandbox(true, "", IN_PLACE);
    let tries = [
        ("certificate", "cat /etc/ssl/ca-bundle.pem"),
        ("key", "cat /etc/pki/tls/private/key"),
    ];
    world.trying("try", &tries);
    world.claude("try; journal; result");
    world.ready("t");
    world.program(
        "bin/as-there",
        "set -e; mkdir -p ~/etc/{ssl,pki/tls/private} ~/lib/ca-certificates; cp /etc/passwd ~/etc
        touch ~/etc/pki/tls/private/key ~/lib/ca-certificates/ca-bundle.pem
        ln -s /var/lib/ca-certificates/ca-bundle.pem ~/etc/ssl
        mount --bind ~/etc /etc; mount --bind ~/lib /var/lib
        exec setpriv --inh-caps=-all --ambient-caps=-all agent-worker once",
    );
    world.sh("unshare --map-current-user --keep-caps --mount as-there");
    assert_eq!(world.could(), names(&tries[..1]));
}

#[test]
#[ignore = "needs bubblewrap: run scripts/test.sh"]
fn a_config_with_no_sandbox_key_has_one_and_a_job_gets_the_folders_that_it_names() {
    let world = World::new();
    world.write(
        CONFIG,
        "constellation_root: ~/root\norgs: [acme]\njobs_dir: ~/jobs",
    );
    world.write(".claude/projects/other/session.jsonl", "a transcript");
    world.write(".ssh/key", "decoy");
    world.claude(
        r#"for argument; do [[ $argument != --add-dir=* ]] || given=${argument#*=}; done
        cat "$given"/other/* ~/.claude/projects/other/* "$given"/../../.ssh/key >seen; journal; result"#,
    );
    let keys = "kind: claude\nat: \"03:00\"\nprompt: Read.\ncwd: ~/root/api\nadd_dirs: [~/.claude/projects]";
    world.job("j", keys);
    world.run("once --job j").ok();
    assert_eq!(world.read("root/api/seen"), "a transcript".repeat(2));
}

mod needs_crypt {
    use super::*;

    #[test]
    #[ignore = "needs bubblewrap and git-crypt: run scripts/test.sh"]
    fn an_unlocked_git_crypt_repository_is_worked_in_and_stays_encrypted() {
        for is_on in [true, false] {
            let keys = "isolation: worktree, checks: [{ name: c, argv: [grep, hush, secret] }]";
            let world = World::with_sandbox(is_on, "", keys);
            world.sh(
                "git-crypt init; echo 'secret filter=git-crypt diff=git-crypt' >.gitattributes
                echo hush >secret; git add .; git commit -qm secret",
            );
            world.claude(
                "grep hush secret && git status --short && echo more >>secret; journal; result",
            );
            world.ready("t");
            world.run("once").ok();
            world.run("task accept 1").ok();
            assert_eq!(world.read("root/api/secret"), "hush\nmore\n");
            assert_has(
                &world.sh("git cat-file blob HEAD:secret | head -c 9"),
                "GITCRYPT",
            );
        }
    }
}
