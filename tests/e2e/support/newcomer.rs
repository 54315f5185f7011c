//! Somebody who has just installed the Debian package: not root, with a systemd of their own, and
//! with the real CLI on a scripted model.

use std::process::Command;

use super::model::{LOGIN, Model, with_cli_keys};
use super::{BINARY, PROJECT, assert_has};

pub const HOME: &str = "/run/manager";
const NOBODY: &str = "65534";

/// The package goes on overlays, which end with this mount namespace.
const INSTALL: &str = r#"
package=$(DPKG_DEB_COMPRESSOR_TYPE=none "$0/scripts/build-deb.sh" "$1" /run)
for folder in usr var etc; do
    mkdir -p "/run/layers/$folder"/{upper,work}
    mount -t overlay -o "lowerdir=/$folder,upperdir=/run/layers/$folder/upper,workdir=/run/layers/$folder/work" none "/$folder"
done
dpkg --no-triggers --install "$package"
install "$TEST_CLAUDE" /usr/bin/claude"#;

pub struct Newcomer {
    model: Model,
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?}:\n{text}");
    text.into_owned()
}

impl Newcomer {
    /// `None` if this has run the test of that name again, beside a systemd, and that has passed.
    pub fn arrives(test: &str, model: impl FnOnce() -> Model) -> Option<Self> {
        if std::env::var_os("TEST_MANAGER_UID").is_none() {
            let mut inside = Command::new(format!("{PROJECT}/scripts/with-systemd.sh"));
            inside
                .arg(std::env::current_exe().unwrap())
                .args(["--ignored", test]);
            assert_has(
                &output_of(inside.env("TEST_MANAGER_UID", NOBODY)),
                "1 passed",
            );
            return None;
        }
        assert!(
            std::env::var_os("TEST_ISOLATED").is_some(),
            "run this through scripts/test.sh"
        );
        output_of(Command::new("bash").args(["-ec", INSTALL, PROJECT, BINARY]));
        let newcomer = Self { model: model() };
        newcomer.types(
            ".",
            "git config --global user.name You; git config --global user.email you@example.com",
        );
        Some(newcomer)
    }

    /// What the lines of shell print in that folder of the home. They have to succeed.
    #[track_caller]
    pub fn types(&self, folder: &str, lines: &str) -> String {
        let toolchain = std::env::var("TEST_TOOLCHAIN").unwrap();
        let mut shell = Command::new("setpriv");
        shell.args(["--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]);
        shell.args(["bash", "-ec", &format!("exec 2>&1\n{lines}")]);
        shell
            .current_dir(format!("{HOME}/{folder}"))
            .env_clear()
            .envs([
                ("HOME", HOME),
                ("USER", "you"),
                ("LANG", "C.UTF-8"),
                (
                    "PATH",
                    &format!("{toolchain}/bin:/usr/local/bin:/usr/bin:/bin"),
                ),
                ("XDG_RUNTIME_DIR", &format!("/run/user/{NOBODY}")),
                ("CLAUDE_CODE_OAUTH_TOKEN", LOGIN),
            ]);
        output_of(&mut shell)
    }

    /// The one edit of the config that `init` has written.
    pub fn leads_the_cli_to_the_model(&self) {
        let keys = with_cli_keys("");
        let (variables, _) = keys.split_once('\n').unwrap();
        let base_url = format!("{{ANTHROPIC_BASE_URL: {}, ", self.model.url());
        let variables = variables.replacen('{', &base_url, 1);
        self.types(
            ".",
            &format!("echo '{variables}' >>.config/agent-worker/config.yaml"),
        );
    }

    /// Until a service that is running has nothing left to do.
    pub fn sleeps(&self) {
        self.types(
            ".",
            "systemctl --user --quiet is-active agent-worker || exit 0
            has_work() { agent-worker task list --json | grep -E '\"status\": \"(ready|in_progress)' || agent-worker runs --json | grep '\"phase\"' | grep -v closed; }
            while has_work >/dev/null; do ((SECONDS < 300)) || { agent-worker status; exit 1; }; sleep 0.1; done",
        );
    }
}
