//! A real Gitea on loopback.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use super::forge::{COLLEAGUE, Forge, STRANGER, Team, USER};
use super::{Running, World, run, text, wait_until};

pub const PASSWORD: &str = "made-up-password";
const REPO: &str = "/repos/acme/api";

pub struct Gitea {
    _server: Running,
    _folder: tempfile::TempDir,
    address: String,
}

impl Gitea {
    /// [`COLLEAGUE`] owns the organization `acme`.
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap();
        let (path, port) = (folder.path().display(), address.port());
        let settings = format!(
            "WORK_PATH={path}\n[server]\nHTTP_ADDR=127.0.0.1\nHTTP_PORT={port}\nROOT_URL=http://{address}/\n\
             DISABLE_SSH=true\nOFFLINE_MODE=true\n[database]\nDB_TYPE=sqlite3\nPATH={path}/gitea.db\nSQLITE_TIMEOUT=20000\n\
             [security]\nINSTALL_LOCK=true\nPASSWORD_HASH_ALGO=pbkdf2_v1\n[cron.update_checker]\nENABLED=false\n"
        );
        std::fs::write(folder.path().join("app.ini"), settings).unwrap();
        // Gitea refuses to run as root.
        let gitea = |arguments: &str| {
            let mut command = Command::new("unshare");
            command.args(["--map-user=65534", "--map-group=65534"]);
            command.arg(std::env::var("TEST_GITEA").expect("run this through scripts/test.sh"));
            command
                .arg("-c")
                .arg(folder.path().join("app.ini"))
                .args(arguments.split(' '));
            command
                .env_clear()
                .env("PATH", "/usr/bin:/bin")
                .env("HOME", folder.path());
            command
        };
        run(&mut gitea("migrate")).ok();
        for name in [COLLEAGUE, USER, STRANGER] {
            let flags =
                format!("--username {name} --password {PASSWORD} --email {name}@example.com");
            run(&mut gitea(&format!(
                "admin user create {flags} --must-change-password=false"
            )))
            .ok();
        }
        let server = Running::start(&mut gitea("web"));
        wait_until("Gitea listens", || TcpStream::connect(address).is_ok());
        let gitea = Self {
            _server: server,
            _folder: folder,
            address: address.to_string(),
        };
        gitea.call(COLLEAGUE, "POST", "/orgs", json!({ "username": "acme" }));
        gitea.call(
            COLLEAGUE,
            "POST",
            "/orgs/acme/repos",
            json!({ "name": "api", "default_branch": "main" }),
        );
        gitea.call(
            COLLEAGUE,
            "PUT",
            &format!("{REPO}/collaborators/{USER}"),
            json!({ "permission": "write" }),
        );
        gitea
    }

    pub fn team(self) -> Team {
        let mut world = World::new().with_scripts();
        let scopes = json!({ "name": "worker", "scopes": ["write:repository", "write:issue", "read:user", "read:organization"] });
        let token = self.call(USER, "POST", &format!("/users/{USER}/tokens"), scopes);
        world.set("GITEA_TOKEN", text(&token["sha1"]));
        let url = self.url_of("acme");
        Team::new(world, Box::new(self), &url)
    }

    fn url_of(&self, owner: &str) -> String {
        format!("http://{USER}:{PASSWORD}@{}/{owner}/api.git", self.address)
    }

    fn try_call(
        &self,
        user: &str,
        method: &str,
        path: &str,
        body: &Value,
    ) -> Result<Value, String> {
        let mut curl = Command::new("curl");
        curl.args([
            "--silent",
            "--fail-with-body",
            "--noproxy",
            "*",
            "--request",
            method,
        ]);
        curl.args([
            "--user",
            &format!("{user}:{PASSWORD}"),
            "--json",
            &body.to_string(),
        ]);
        let ran = run(curl.arg(format!("http://{}/api/v1{path}", self.address)));
        match ran.code {
            Some(0) => Ok(serde_json::from_str(&ran.stdout).unwrap_or_default()),
            _ => Err(format!("{method} {path}: {}", ran.stdout)),
        }
    }

    #[track_caller]
    pub fn call(&self, user: &str, method: &str, path: &str, body: Value) -> Value {
        self.try_call(user, method, path, &body).unwrap()
    }
}

impl Forge for Gitea {
    fn keys(&self) -> String {
        format!("api_url: 'http://{}/api/v1'", self.address)
    }

    fn pull(&self, number: usize) -> Value {
        let read = self.try_call(USER, "GET", &format!("{REPO}/pulls/{number}"), &Value::Null);
        read.unwrap_or_default()
    }

    fn open(&self, head: &str, base: &str, title: &str) {
        self.call(
            USER,
            "POST",
            &format!("{REPO}/pulls"),
            json!({ "head": head, "base": base, "title": title }),
        );
    }

    fn set_check(&self, commit: &str, name: &str, state: &str) {
        let status = json!({ "context": name, "state": state, "description": "expected 2, got 3" });
        self.call(
            COLLEAGUE,
            "POST",
            &format!("{REPO}/statuses/{commit}"),
            status,
        );
    }

    fn comment(&self, number: usize, author: &str, text: &str) {
        self.call(
            author,
            "POST",
            &format!("{REPO}/issues/{number}/comments"),
            json!({ "body": text }),
        );
    }

    fn review(&self, number: usize, author: &str, line: usize, text: &str) {
        let review = json!({ "event": "COMMENT", "comments": [{ "path": "lines", "new_position": line, "body": text }] });
        self.call(
            author,
            "POST",
            &format!("{REPO}/pulls/{number}/reviews"),
            review,
        );
    }

    fn said_by_user(&self, number: usize) -> Vec<String> {
        let all = self.call(
            USER,
            "GET",
            &format!("{REPO}/issues/{number}/comments"),
            Value::Null,
        );
        let own = all
            .as_array()
            .unwrap()
            .iter()
            .filter(|comment| comment["user"]["login"] == USER);
        own.map(|comment| text(&comment["body"]).to_owned())
            .collect()
    }

    fn merge(&self, number: usize, style: &str, deletes_branch: bool) {
        let path = format!("{REPO}/pulls/{number}/merge");
        let how = json!({ "Do": style, "delete_branch_after_merge": deletes_branch, "MergeMessageField": "Merged." });
        // It is refused while Gitea works out whether it merges.
        wait_until("it is merged", || {
            self.try_call(COLLEAGUE, "POST", &path, &how).is_ok()
        });
    }

    fn set_open(&self, number: usize, is_open: bool) {
        let state = if is_open { "open" } else { "closed" };
        self.call(
            COLLEAGUE,
            "PATCH",
            &format!("{REPO}/pulls/{number}"),
            json!({ "state": state }),
        );
    }

    fn fork(&self) -> String {
        self.call(USER, "POST", &format!("{REPO}/forks"), json!({}));
        self.url_of(USER)
    }
}
