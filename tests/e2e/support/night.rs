//! Worlds in which each task's session runs lines of shell of its own.

use super::{World, is_on_postgres, run};

pub const IN_PLACE: &str = "isolation: none";
pub const IN_WORKTREES: &str = "isolation: worktree";

const SESSION: &str = r#"id=$(sed -n 's/^Carry out task \([^,]*\),.*/\1/p' "$call/prompt")
summary="Summary of $id."
source "$HOME/scripts/${id//\//-}"
tool journal '{"summary":"'"$summary"'"'"${message:+,\"commit_message\":\"$message\"}"'}'
result "${report:-}""#;

impl World {
    /// With these keys for the org, and a checkout whose file `lines` has the numbers 1 to 40.
    pub fn for_a_night(keys: &str) -> Self {
        let world = Self::new().with_scripts();
        world.set_org(keys);
        world
    }

    pub fn with_scripts(self) -> Self {
        let world = self.with_git();
        world.sh("seq 40 >lines; git add .; git commit -qm lines; git push -q origin main");
        world.use_scripts();
        world
    }

    pub fn use_scripts(&self) {
        self.claude(SESSION);
    }

    pub fn set_org(&self, keys: &str) {
        self.configure(&format!(
            "limits: {{ max_runs_per_task: 99 }}\n{}",
            Self::org(keys)
        ));
    }

    /// What the task's sessions do from now on. They may set `summary`, `message` and `report`, each as in a JSON string.
    pub fn script(&self, id: &str, lines: &str) {
        self.write(&format!("scripts/{}", id.replace('/', "-")), lines);
    }

    /// Adds a Ready task with these further arguments, its title first. Returns its id.
    #[track_caller]
    pub fn queue(&self, arguments: &str, lines: &str) -> String {
        let added = self.run(&format!("task add {arguments} --workplace api --ready"));
        let id = added.ok().stdout.trim().to_owned();
        self.script(&id, lines);
        id
    }

    /// Queues a task, and has it run.
    #[track_caller]
    pub fn did(&self, arguments: &str, lines: &str) -> String {
        let id = self.queue(arguments, lines);
        self.work_on(&id);
        id
    }

    /// Releases a task again with these flags, and has it run.
    #[track_caller]
    pub fn reworked(&self, id: &str, flags: &str, lines: &str) {
        self.script(id, lines);
        self.run(&format!("task release {id} {flags}")).ok();
        self.work_on(id);
    }

    #[track_caller]
    fn work_on(&self, id: &str) {
        let said = self.run("once").stderr;
        assert_eq!(self.stage(id), "review", "{said}");
    }

    /// The lines that the task's change adds and removes, as `+new -old`.
    #[track_caller]
    pub fn edits(&self, id: &str) -> String {
        let patch = self.run(&format!("task diff {id}")).ok().stdout;
        let is_an_edit = |line: &&str| {
            line.starts_with(['+', '-']) && !line.starts_with("+++") && !line.starts_with("---")
        };
        patch
            .lines()
            .filter(is_an_edit)
            .collect::<Vec<_>>()
            .join(" ")
    }

    /// Runs each `git apply` that a command has suggested.
    #[track_caller]
    pub fn apply_as_told(&self, said: &str) {
        let commands: Vec<&str> = said
            .split('`')
            .filter(|part| part.starts_with("git -C "))
            .collect();
        assert!(!commands.is_empty(), "no command in: {said}");
        self.sh(&commands.join("\n"));
    }

    /// Runs each command that ends a line of `said`. Returns them.
    #[track_caller]
    pub fn follow_advice(&self, said: &str) -> Vec<String> {
        let commands = said
            .lines()
            .filter_map(|line| line.split_once(": agent-worker "));
        let commands: Vec<String> = commands.map(|(_, command)| command.to_owned()).collect();
        for command in &commands {
            let ran = self.run(command);
            assert_eq!(ran.code, Some(0), "{said}\n$ {command}\n{}", ran.stderr);
        }
        commands
    }

    /// Rejects tasks, and takes out whatever is left of them among the files.
    #[track_caller]
    pub fn reject_and_take_out(&self, arguments: &str) {
        let said = self.run(&format!("task reject {arguments}")).ok().stdout;
        if said.contains("among your files") {
            self.apply_as_told(&said);
        }
    }

    /// Runs lines of shell in the task's folder.
    #[track_caller]
    pub fn sh_in_task(&self, id: &str, lines: &str) -> String {
        let folder = self.run(&format!("task path {id}")).ok().stdout;
        let mut bash = self.other_command("bash");
        run(bash.args(["-ec", lines]).current_dir(folder.trim_end()))
            .ok()
            .stdout
    }

    /// Runs `attempt` with each kill point in turn, from the world as it is now, until that returns
    /// `false`. Returns how many points there were.
    pub fn at_each_kill_point(&self, attempt: impl Fn(u32) -> bool) -> u32 {
        assert!(
            !is_on_postgres(),
            "only a store in the home folder can be put back"
        );
        let copy = tempfile::tempdir().unwrap();
        let in_home = |lines: &str| {
            run(self
                .other_command("bash")
                .args(["-ec", lines])
                .arg(copy.path()))
            .ok()
        };
        in_home(r#"cp -a . "$0""#);
        let mut point = 1;
        while attempt(point) {
            in_home(r#"find . -mindepth 1 -delete; cp -a "$0"/. ."#);
            point += 1;
        }
        point - 1
    }

    /// Whether the command got as far as that kill point.
    pub fn is_killed_at(&self, point: u32, line: &str) -> bool {
        let mut command = self.command(&[]);
        command.args(shlex::split(line).unwrap());
        run(command.env("AGENT_WORKER_KILL_AT", point.to_string()))
            .code
            .is_none()
    }

    /// All that a person has in the checkout: refs, worktrees, the index and the files.
    pub fn all_of_checkout(&self) -> String {
        self.sh(
            "git show-ref --head; git worktree list | grep -v /worktrees/ | tr -s ' '; git ls-files --stage
                 find . -name .git -prune -o -type f -exec md5sum {} + | sort",
        )
    }
}
