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
            assert_eq!(log, "two\none\nlines\n M src/lib.rs\n", "{at}");
            assert_lacks(&world.sh("git worktree list"), "scratch");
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
    // Dropping it kills it, and leaves its `git commit` running.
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
        let step = match self.random.u32(..12) {
            _ if self.tasks.is_empty() => self.run_a_new_task(None),
            0..=3 => self.run_a_new_task(None),
            4 => self.run_a_new_task(Some(chosen)),
            5 | 6 => self.edit_as_the_person(),
            7 | 8 => self.decide("accept", chosen),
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

    /// Less the scratch worktree of an accept that was killed, which the next one removes.
    fn checkout(&self) -> Vec<String> {
        let all = self.world.all_of_checkout();
        all.lines()
            .filter(|line| !line.contains("/scratch/"))
            .map(str::to_owned)
            .collect()
    }

    fn decide(&mut self, verb: &str, chosen: usize) -> String {
        let id = self.tasks[chosen].0.clone();
        let point = if self.random.bool() {
            self.random.u32(1..12)
        } else {
            0
        };
        let before = self.checkout();
        let mut command = self.world.command(&["task", verb, &id]);
        let ran = run(command.env("AGENT_WORKER_KILL_AT", point.to_string()));
        let step = format!(
            "{verb} {id}, kill point {point}: {:?} {}",
            ran.code, ran.stderr
        );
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

    fn assert_all_is_in_its_place(&self, seed: u64) {
        let story = format!("seed {seed}:\n{}", self.steps.join("\n"));
        let files = self
            .world
            .sh("find . -name .git -prune -o -type f -exec cat {} +");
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
                assert!(!files.contains(line), "{line} is in the files; {story}");
            }
        }
    }
}

#[test]
fn no_random_morning_loses_a_line_of_the_persons_or_lands_a_rejected_one() {
    let seeds: u64 = std::env::var("TEST_MORNINGS").map_or(6, |count| count.parse().unwrap());
    let mut landed = 0;
    let mut rejected = 0;
    for seed in 0..seeds {
        let world = World::for_a_night([IN_PLACE, IN_WORKTREES][seed as usize % 2]);
        world.sh(
            "for file in a b c; do seq -f $file%g 20 >$file; done; git add .; git commit -qm files",
        );
        let mut morning = Morning {
            world,
            random: fastrand::Rng::with_seed(seed),
            tasks: Vec::new(),
            persons_lines: Vec::new(),
            rejected: BTreeSet::new(),
            steps: Vec::new(),
        };
        for _ in 0..20 {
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
    }
    println!("{seeds} mornings: {landed} tasks landed, and {rejected} were rejected");
    assert!(landed > 4 && rejected > 4, "too little was tried");
}
