//! What the tests stand on: a throwaway home with the real binary in it, and servers on loopback.

pub mod account;
pub mod board;
mod clock;
pub mod faults;
mod fleet;
pub mod forge;
pub mod gateway;
mod git;
pub mod gitea;
pub mod github;
pub mod http;
pub mod messages;
pub mod model;
pub mod newcomer;
mod night;
pub mod notion;
pub mod postgres;
mod process;
mod release;
pub mod sandbox;
mod snapshot;
pub mod terminal;
mod world;

pub use fleet::*;
pub use night::*;
pub use process::*;
pub use snapshot::*;
pub use world::*;

pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
pub const BINARY: &str = env!("CARGO_BIN_EXE_agent-worker");

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "did not expect `{part}` in:\n{text}");
}

/// Every file below `folder`, in order.
pub fn files_in(folder: &std::path::Path) -> Vec<std::path::PathBuf> {
    let mut paths: Vec<_> = std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
        .into_iter()
        .flat_map(|path| {
            if path.is_dir() {
                files_in(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}
