//! Loading a backlog.

use crate::rig::{Figure, Rig, median};

const ITEMS: usize = 1000;

pub fn load() -> Vec<Figure> {
    let item = |number| format!("- [ ] Task {number}\n  What it is about.\n  - A detail.\n");
    let list: String = (0..ITEMS).map(item).collect();
    let measure = |flags: &[&str]| {
        let once = |_| {
            let rig = Rig::new("");
            rig.checkout("api");
            rig.write("TODO.md", &list);
            let line = [
                "task",
                "add",
                "--from",
                "TODO.md",
                "--workplace",
                "api",
                "--ready",
            ];
            rig.time(&[&line[..], flags].concat())
        };
        median((0..5).map(once).collect())
    };
    vec![
        Figure::at_most("loading 1,000 items", measure(&[]), "ms", 1000.0),
        Figure::at_most(
            "the same as a stack, with a model",
            measure(&["--stack", "--model", "haiku"]),
            "ms",
            1000.0,
        ),
    ]
}
