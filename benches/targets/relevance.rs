//! How much of what matters recall sends, on questions that are made from a repository's history.
//!
//! Each commit's message is an entry, and a later one's is a task, which sees only the entries
//! before it. An entry is relevant if it touched a file that the task touched, and few others did.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::process::Command;

use rusqlite::{Connection, params};
use serde_json::json;

use crate::rig::{Figure, Rig};

const MAX_COMMITS: &str = "3000";
const MAX_FILES: usize = 30;
/// Of the commits before a task.
const FEW: usize = 3;
const QUESTIONS: usize = 600;
const ITEMS: usize = 12;

/// They have nothing to do with any program's history.
const UNRELATED: [&str; 8] = [
    "Book a table for the team dinner\n\nWe are twelve, two eat no meat, and it should be near the station.",
    "Translate the holiday brochure into Portuguese\n\nKeep the prices as they are, and use the formal address.",
    "Reconcile the supplier invoices for March\n\nThree of them were paid twice, and one has the wrong tax rate.",
    "Plan the watering of the greenhouse tomatoes\n\nThey need more in July, and the seedlings need shade at noon.",
    "Add a loyalty discount to the checkout basket\n\nCustomers with five orders get a tenth off, but not on gift cards.",
    "Fix the wrong dosage on the patient leaflet\n\nChildren under twelve take half a tablet, and never before meals.",
    "Update the seating chart for the wedding\n\nThe bride's cousins have cancelled, so the last table can go.",
    "Remove the expired coupons from the newsletter\n\nThe spring campaign is over, and subscribers have complained.",
];

struct Commit {
    time: i64,
    title: String,
    text: String,
    files: Vec<String>,
}

/// Oldest first.
fn history(repository: &Path) -> Vec<Commit> {
    let mut git = Command::new("git");
    git.args(["-c", "safe.directory=*", "-C"]).arg(repository);
    git.args([
        "log",
        "--no-merges",
        "--no-renames",
        "--name-only",
        "--reverse",
        "-n",
        MAX_COMMITS,
    ]);
    let log = stdout_of(git.arg("--format=%x01%ct%x02%s%x02%b%x02"));
    let commit = |record: &str| {
        let [time, title, text, files] =
            record.split('\u{2}').collect::<Vec<_>>().try_into().ok()?;
        let files: Vec<String> = files
            .lines()
            .filter(|file| !file.is_empty())
            .map(str::to_owned)
            .collect();
        Some(Commit {
            time: time.parse::<i64>().ok()? * 1000,
            title: title.to_owned(),
            text: text.trim().to_owned(),
            files,
        })
    };
    let log = String::from_utf8_lossy(&log);
    let commits = log.split('\u{1}').filter_map(commit);
    commits
        .filter(|commit| (1..=MAX_FILES).contains(&commit.files.len()))
        .collect()
}

/// A journal that the worker's own binary is asked about.
pub struct Journal {
    rig: Rig,
    store: Connection,
}

impl Journal {
    pub fn new() -> Self {
        let rig = Rig::new("");
        rig.fill_store(|_| ());
        let store = Connection::open(rig.path("state/store.db")).unwrap();
        store.execute_batch("PRAGMA synchronous = OFF").unwrap();
        Self { rig, store }
    }

    pub fn add(&self, number: usize, time: i64, title: &str, text: &str, files: &[String]) {
        let session = format!("s{number}");
        let now = jiff::Timestamp::now().as_millisecond();
        let entry = "INSERT INTO journal VALUES ('acme', ?, NULL, ?, 0, ?, ?, ?)";
        self.store
            .execute(entry, params![session, title, time, now, text])
            .unwrap();
        let run = "INSERT INTO runs (id, claim_key, worker, org, kind, subject, title, workplace, phase, started_at, record, plan)
            VALUES (?1, ?1, '', 'acme', 'task', ?1, ?2, '/api', 'closed', ?3, ?4, '{}')";
        let record = json!({ "diff": { "paths": files } }).to_string();
        self.store
            .execute(run, params![session, title, time, record])
            .unwrap();
    }

    pub fn recall(&self, question: &str) -> String {
        let answer = stdout_of(&mut self.rig.command(&["recall", "--", question]));
        String::from_utf8(answer).unwrap()
    }

    fn sent_for(&self, question: &str) -> BTreeSet<usize> {
        let notes = self.recall(question);
        let headings = notes.lines().filter(|line| line.starts_with('['));
        let number = |line: &str| {
            line.split_once("session:s")?
                .1
                .split_once(']')?
                .0
                .parse()
                .ok()
        };
        headings.filter_map(number).collect()
    }
}

/// SQLite's own ranking of the messages, stemmed, with every word of the question alike.
fn sent_by_plain_bm25(plain: &Connection, question: &str) -> BTreeSet<usize> {
    let words: BTreeSet<String> = question
        .split(|c: char| !c.is_alphanumeric())
        .map(str::to_lowercase)
        .collect();
    let quoted: Vec<String> = words.iter().map(|word| format!("\"{word}\"")).collect();
    let mut select = plain
        .prepare_cached("SELECT rowid FROM plain WHERE plain MATCH ? ORDER BY rank LIMIT ?")
        .unwrap();
    let rows = select
        .query_map(params![quoted.join(" OR "), ITEMS as i64], |row| {
            row.get::<_, u32>(0)
        })
        .unwrap();
    rows.map(|number| number.unwrap() as usize).collect()
}

fn of_repository(repository: &Path) -> Vec<Figure> {
    let commits = history(repository);
    let (journal, plain) = (Journal::new(), Connection::open_in_memory().unwrap());
    plain
        .execute_batch(
            "CREATE VIRTUAL TABLE plain USING fts5 (text, tokenize = 'porter unicode61')",
        )
        .unwrap();
    let mut by_file: HashMap<&str, Vec<usize>> = HashMap::new();
    let mut tasks = Vec::new();
    for (number, commit) in commits.iter().enumerate() {
        let earlier = commit
            .files
            .iter()
            .filter_map(|file| by_file.get(file.as_str()));
        let relevant: BTreeSet<usize> = earlier
            .filter(|all| all.len() <= FEW)
            .flatten()
            .copied()
            .collect();
        if !relevant.is_empty() && !commit.text.is_empty() {
            tasks.push((number, relevant));
        }
        for file in &commit.files {
            by_file.entry(file).or_default().push(number);
        }
    }
    assert!(
        !tasks.is_empty(),
        "{} has no history to ask about",
        repository.display()
    );
    let step = tasks.len().div_ceil(QUESTIONS);
    let tasks: HashMap<usize, BTreeSet<usize>> = tasks.into_iter().step_by(step).collect();

    let mut shares = [[0.0; 2]; 2];
    for (number, commit) in commits.iter().enumerate() {
        let whole = format!("{}\n\n{}", commit.title, commit.text);
        if let Some(relevant) = tasks.get(&number) {
            let share = |sent: BTreeSet<usize>| {
                100.0 * sent.intersection(relevant).count() as f64
                    / relevant.len().min(ITEMS) as f64
            };
            for (question, [ours, plains]) in [&commit.title, &whole].into_iter().zip(&mut shares) {
                *ours += share(journal.sent_for(question)) / tasks.len() as f64;
                *plains += share(sent_by_plain_bm25(&plain, question)) / tasks.len() as f64;
            }
        }
        journal.add(
            number,
            commit.time,
            &commit.title,
            &commit.text,
            &commit.files,
        );
        plain
            .execute(
                "INSERT INTO plain (rowid, text) VALUES (?, ?)",
                params![number as i64, whole],
            )
            .unwrap();
    }
    let unrelated: usize = UNRELATED
        .iter()
        .map(|question| journal.sent_for(question).len())
        .sum();
    println!(
        "{}: {} tasks among {} commits",
        repository.display(),
        tasks.len(),
        commits.len()
    );
    let [[title, plain_title], [both, plain_both]] = shares;
    vec![
        Figure::plain("Relevant entries sent, title only", title, "%"),
        Figure::plain("  by plain BM25", plain_title, "%"),
        Figure::plain("Relevant entries sent, title and text", both, "%"),
        Figure::plain("  by plain BM25", plain_both, "%"),
        Figure::plain(
            "Items sent for an unrelated task",
            unrelated as f64 / UNRELATED.len() as f64,
            "items",
        ),
    ]
}

/// `TEST_HISTORY` names the repository. With none, it is this project's.
pub fn measure() -> Vec<Figure> {
    let repository =
        std::env::var_os("TEST_HISTORY").unwrap_or_else(|| env!("CARGO_MANIFEST_DIR").into());
    of_repository(Path::new(&repository))
}

/// `TEST_CONVERSATIONS` names a folder of LoCoMo's conversations. Each sitting, of about 3 KB, is an
/// entry, and the data says which lines answer each question.
pub fn excerpts() -> Vec<Figure> {
    let Some(folder) = std::env::var_os("TEST_CONVERSATIONS") else {
        println!("The excerpts are not measured: TEST_CONVERSATIONS names no folder.");
        return Vec::new();
    };
    let (mut answers, mut survivors) = (0, 0);
    for file in std::fs::read_dir(folder).unwrap() {
        let data: serde_json::Value =
            serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        let (journal, mut lines) = (Journal::new(), HashMap::new());
        let sittings =
            (1..).map_while(|number| Some((number, data[format!("session_{number}")].as_array()?)));
        for (number, turns) in sittings {
            let mut text = String::new();
            for turn in turns {
                let [id, speaker, words] =
                    ["dia_id", "speaker", "text"].map(|key| turn[key].as_str().unwrap());
                let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
                text += &format!("{speaker}: {words}\n");
                lines.insert(id, words);
            }
            journal.add(
                number,
                number as i64 * 7 * 86_400_000,
                "A conversation",
                &text,
                &[],
            );
        }
        for question in data["qa"].as_array().unwrap() {
            let notes = journal.recall(question["question"].as_str().unwrap());
            let evidence = question["evidence"].as_array().into_iter().flatten();
            for line in evidence.filter_map(|id| lines.get(id.as_str()?)) {
                answers += 1;
                survivors += u32::from(notes.contains(line));
            }
        }
    }
    let share = 100.0 * f64::from(survivors) / f64::from(answers);
    vec![Figure::plain(
        "Answers that survive the excerpt of a 3 KB entry",
        share,
        "%",
    )]
}

/// Of a command that has to exit 0.
#[track_caller]
fn stdout_of(command: &mut std::process::Command) -> Vec<u8> {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}
