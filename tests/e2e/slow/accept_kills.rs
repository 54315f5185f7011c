//! Accepting and rejecting, among a person's edits and through kills.

use std::collections::BTreeSet;

use crate::support::*;

#[test]
fn an_accept_that_is_killed_at_each_point_and_run_again_makes_one_commit_for_each_task() {
    for (isolation, flags, branch) in [
        (IN_WORKTREES, "", "main"),
        (IN_PLACE, "", "main"),
        (IN_PLACE, "--branch night", "night"),
    ] {
        let line = format!("task accept 2 1 {flags}");
        let world = World::for_a_night(isolation);
        world.sh("echo mine >>src/lib.rs");
        world.did("one", "echo one >>lines");
        world.did("two --on 1", "echo two >>lines; echo two >two");
        let points = world.at_each_kill_point(|point| {
            let was_killed = world.is_killed_at(point, &line);
            world.run(&line).ok();

            let at = format!("{isolation} {flags}, point {point}");
            let log = world.sh(&format!(
                "git log -3 --format=%s {branch}; git status --short"
            ));
            let left = if branch == "main" {
                " M src/lib.rs\n"
            } else {
                " M lines\n M src/lib.rs\n?? two\n"
            };
            assert_eq!(log, format!("two\none\nlines\n{left}"), "{at}");
            for id in ["1", "2"] {
                let task = world.json(&format!("task show {id}"));
                assert_eq!(task["resolution"], "accepted", "{at}");
                assert_eq!(task["comments"].as_array().unwrap().len(), 2, "{at}");
            }
            was_killed
        });
        assert!(points > 12, "an accept has more than {points} kill points");
    }
}

#[test]
fn an_accept_that_is_killed_inside_a_hook_makes_one_commit() {
    let world = World::for_a_night(IN_WORKTREES);
    world.did("t", "echo new >new");
    let hook = "[[ -e ~/held ]] || { echo $PPID >~/git; touch ~/held; until [[ -e ~/go ]]; do sleep 0.02; done; }";
    world.program("root/api/.git/hooks/pre-commit", hook);
    // Dropping it kills it.
    drop(world.start_and_hold("task accept 1"));
    world.run("task accept 1").ok();
    world.let_go();
    let git = world.pid_in("git");
    wait_until("the first commit has ended", || !is_alive(git));
    assert_eq!(
        world.sh("git log -2 --format=%s; git status --short"),
        "t\nlines\n"
    );
}

/// A morning of random steps. Each line that anybody writes is unique, and most go into one of a
/// few files, so that edits often meet.
struct Morning {
    world: World,
    random: fastrand::Rng,
    /// Each task's id, with the line that it writes.
    tasks: Vec<(String, String)>,
    persons_lines: Vec<String>,
    rejected: BTreeSet<String>,
    is_in_place: bool,
    /// The tasks that an accept was asked for, and which was then killed.
    half_accepted: BTreeSet<String>,
    /// How many accepts landed a revision, and how many were refused for edits.
    compared: usize,
    advice_followed: usize,
    refused_for_edits: usize,
    /// For the message of a failure.
    steps: Vec<String>,
}

impl Morning {
    /// A line of shell that writes a new line, and that line.
    fn edit(&mut self, writer: &str) -> (String, String) {
        let line = format!("{writer}-{}-", self.steps.len());
        let file = ["lines", "a", "b", "c"][self.random.usize(..4)];
        let number = self.random.u32(1..=20);
        let edit = match self.random.u32(..4) {
            0 => format!("echo {line} >>{file}"),
            1 => format!("echo {line} >{line}"),
            _ => format!("sed -i '{number}i {line}' {file}"),
        };
        (edit, line)
    }

    fn step(&mut self) {
        // Mostly one of the newest two, which are still open.
        let oldest = if self.random.u32(..4) == 0 {
            0
        } else {
            self.tasks.len().saturating_sub(2)
        };
        let chosen = self.random.usize(oldest..self.tasks.len().max(1));
        let step = match self.random.u32(..17) {
            _ if self.tasks.is_empty() => self.run_a_new_task(None),
            0..=3 => self.run_a_new_task(None),
            4 => self.run_a_new_task(Some(chosen)),
            5 | 6 => self.edit_as_the_person(),
            7..=9 => self.decide("accept", chosen),
            10..=12 if !self.is_in_place => {
                let newest = self.tasks.len() - 1;
                let meddled = self.meddle_with_a_worktree(newest);
                format!("{meddled}\n{}", self.decide("accept", newest))
            }
            15 | 16 => self.follow_advice(chosen),
            _ => self.decide("reject", chosen),
        };
        self.steps.push(step);
    }

    fn run_a_new_task(&mut self, on: Option<usize>) -> String {
        let (edit, line) = self.edit("task");
        let on = on
            .map(|at| format!("--on {}", self.tasks[at].0))
            .unwrap_or_default();
        let id = self.world.queue(&format!("t {on}"), &edit);
        self.world.run("once");
        let step = format!("task {id} {on}: {edit}");
        self.tasks.push((id, line));
        step
    }

    fn edit_as_the_person(&mut self) -> String {
        let (edit, line) = self.edit("person");
        // A commit of the person's holds only that edit, so that it lands no task's work.
        let lines = match self.random.u32(..3) {
            0 => edit,
            1 => format!("{edit}; git add -A"),
            _ => format!("echo {line} >{line}; git add {line}; git commit -qm mine {line}"),
        };
        self.world.sh(&lines);
        self.persons_lines.push(line);
        lines
    }

    /// Edits or damages it, and sometimes makes a revision of that.
    fn meddle_with_a_worktree(&mut self, chosen: usize) -> String {
        let id = self.tasks[chosen].0.clone();
        let (edit, _) = self.edit("hand");
        let damage = [
            "rm -rf ./*",
            "rm -f .git",
            "rm -rf \"$PWD\"",
            "git checkout -q . || true",
        ];
        let is_an_edit = self.random.u32(..3) > 0;
        let lines = if is_an_edit {
            &edit
        } else {
            damage[self.random.usize(..damage.len())]
        };
        self.world.sh(&format!(
            "cd ~/{STATE}/worktrees/acme/{id}-api 2>/dev/null || exit 0; {lines} || true"
        ));
        // A revision that deletes files would rightly take the person's lines along.
        let may_be_amended = is_an_edit
            && !self
                .world
                .run(&format!("task diff {id} --edits"))
                .stdout
                .contains("deleted file");
        let is_amended = may_be_amended
            && self.random.bool()
            && self.world.run(&format!("task amend {id}")).code == Some(0);
        format!("in the worktree of {id}: {lines}; amended: {is_amended}")
    }

    /// The tree that main would have with the task's change as it is shown now, by git's own merge.
    fn merged_as_shown(&self, id: &str) -> Option<String> {
        let shown = self.world.run(&format!("task diff {id}"));
        self.world.write("shown.patch", shown.stdout);
        let merge = format!(
            "export GIT_INDEX_FILE=~/index GIT_ALTERNATE_OBJECT_DIRECTORIES=~/{STATE}/archive/sha1.git/objects
            export GIT_OBJECT_DIRECTORY=$(mktemp -d); GIT_ALTERNATE_OBJECT_DIRECTORIES+=:$PWD/.git/objects
            git read-tree main; git apply --cached --3way --allow-empty ~/shown.patch >&2 && git write-tree || true"
        );
        Some(self.world.sh(&merge)).filter(|tree| shown.code == Some(0) && !tree.is_empty())
    }

    /// Less the staging folder of an accept that was killed, which the next one removes.
    fn checkout(&self) -> Vec<String> {
        let all = self.world.all_of_checkout();
        all.lines()
            .filter(|line| !line.contains("-staging/"))
            .map(str::to_owned)
            .collect()
    }

    fn decide(&mut self, verb: &str, chosen: usize) -> String {
        let id = self.tasks[chosen].0.clone();
        let point = if self.random.u32(..3) == 0 {
            self.random.u32(1..12)
        } else {
            0
        };
        let before = self.checkout();
        let files_before = self.files();
        let listed = self.world.json("review");
        let listed = listed
            .as_array()
            .unwrap()
            .iter()
            .find(|task| task["id"] == id)
            .cloned();
        let merged = self.merged_as_shown(&id);
        let mut command = self.world.command(&["task", verb, &id]);
        let skips_edits = verb == "accept" && self.random.bool();
        command.args(skips_edits.then_some("--without-edits"));
        let ran = run(command.env("AGENT_WORKER_KILL_AT", point.to_string()));
        let step = format!(
            "{verb} {id}, kill point {point}: {:?} {}",
            ran.code, ran.stderr
        );
        if verb == "reject" {
            assert_eq!(self.files(), files_before, "{step}");
        } else if let Some(listed) = listed.filter(|_| !self.half_accepted.contains(&id)) {
            let is_refused = !listed["edits"].is_null() && !skips_edits;
            self.refused_for_edits += usize::from(is_refused);
            assert!(!is_refused || ran.code != Some(0), "{step}");
            if ran.code == Some(0) {
                let shown = self.world.json(&format!("task show {id}"));
                assert_eq!(shown["change"]["revision"], listed["revision"], "{step}");
                assert_eq!(
                    Some(self.world.sh("git rev-parse main^{tree}")),
                    merged,
                    "{step}"
                );
                self.compared += 1;
            }
        }
        if verb == "accept" && ran.code.is_none() {
            self.half_accepted.insert(id.clone());
        }
        match ran.code {
            Some(0) if verb == "reject" => _ = self.rejected.insert(id),
            Some(0) => _ = self.rejected.remove(&id),
            // It may have landed, as the person asked.
            None if verb == "accept" => _ = self.rejected.remove(&id),
            None => {}
            code => {
                assert_eq!(code, Some(1), "{step}");
                assert_eq!(self.checkout(), before, "{step}");
            }
        }
        step
    }

    /// Runs the commands that `review` suggests, or those of an accept of several tasks that was refused.
    fn follow_advice(&mut self, chosen: usize) -> String {
        let ids = self.tasks[chosen..].iter().map(|(id, _)| id.as_str());
        let ids: Vec<&str> = ids.filter(|id| !self.rejected.contains(*id)).collect();
        let said = if self.random.bool() || ids.is_empty() {
            self.world.run("review").ok().stdout
        } else {
            let accept = format!("task accept {}", ids.join(" "));
            self.world.run(&accept).stderr
        };
        let commands = self.world.follow_advice(&said);
        self.advice_followed += commands.len();
        // A task that is released again would repeat its edit in a later step.
        if let Some(ids) = commands
            .iter()
            .find_map(|command| command.strip_prefix("task release "))
        {
            self.world
                .run(&format!("task hold {}", ids.trim_end_matches("--rebase")))
                .ok();
        }
        format!("{said}\nfollowed: {commands:?}")
    }

    fn files(&self) -> String {
        self.world.sh("find . -name '.git' -prune -o -name .agent-worker-staging -prune -o -type f -print | sort | xargs cat")
    }

    fn assert_all_is_in_its_place(&self, seed: u64) {
        let story = format!("seed {seed}:\n{}", self.steps.join("\n"));
        let files = self.files();
        let history = self.world.sh("git log -p main");
        for line in &self.persons_lines {
            assert_eq!(
                files.matches(line).count(),
                1,
                "{line} in the files; {story}"
            );
        }
        for (id, line) in &self.tasks {
            let times_landed = history.matches(&format!("\n+{line}")).count();
            assert!(times_landed <= 1, "{line} has landed twice; {story}");
            assert!(
                files.matches(line).count() <= 1,
                "{line} is there twice; {story}"
            );
            if self.rejected.contains(id) {
                assert_eq!(times_landed, 0, "{line} has landed; {story}");
                let may_be_there = self.is_in_place || self.half_accepted.contains(id);
                assert!(
                    may_be_there || !files.contains(line),
                    "{line} is in the files; {story}"
                );
            }
        }
    }
}

#[test]
fn no_random_morning_loses_a_line_of_the_persons_or_lands_what_was_not_shown() {
    let seeds: u64 = std::env::var("TEST_MORNINGS").map_or(6, |count| count.parse().unwrap());
    let mut landed = 0;
    let mut rejected = 0;
    let mut compared = 0;
    let mut refused = 0;
    let mut advised = 0;
    for seed in 0..seeds {
        let is_in_place = seed % 3 == 0;
        let world = World::for_a_night(if is_in_place { IN_PLACE } else { IN_WORKTREES });
        world.sh(
            "for file in a b c; do seq -f $file%g 20 >$file; done; git add .; git commit -qm files",
        );
        let mut morning = Morning {
            world,
            random: fastrand::Rng::with_seed(seed),
            tasks: Vec::new(),
            persons_lines: Vec::new(),
            rejected: BTreeSet::new(),
            is_in_place,
            half_accepted: BTreeSet::new(),
            compared: 0,
            advice_followed: 0,
            refused_for_edits: 0,
            steps: Vec::new(),
        };
        for _ in 0..25 {
            morning.step();
            morning.assert_all_is_in_its_place(seed);
        }
        morning.world.sh("git fsck --no-dangling");
        landed += morning
            .world
            .sh("git log --grep=Agent-Worker-Task --oneline")
            .lines()
            .count();
        rejected += morning.rejected.len();
        compared += morning.compared;
        refused += morning.refused_for_edits;
        advised += morning.advice_followed;
    }
    println!(
        "{seeds} mornings: {landed} tasks landed, {compared} of them compared with what was shown; {rejected} were rejected, and {refused} refused for edits; {advised} suggested commands worked"
    );
    assert!(
        landed > 4 && rejected > 4 && compared > 2 && refused > 0 && advised > 2,
        "too little was tried"
    );
}
