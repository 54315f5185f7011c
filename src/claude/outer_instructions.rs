//! The instruction files in the folders above a checkout.
//!
//! The CLI reads instructions from every ancestor of its working folder, but a worktree has different ancestors than
//! its checkout. So the files are copied into the worktree's parent folder. An org's worktrees all share that parent,
//! which is safe because only one session runs at a time.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use walkdir::WalkDir;

use crate::files::write_plain;
use crate::process::sandbox::written::Written;

/// In the order in which the CLI reads them.
const FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const RULES: &str = ".claude/rules";
const SERVERS: &str = ".mcp.json";

/// Copies the instruction files above `checkout` into the parent of `worktree`. Skips any symlink
/// that, according to `written`, a sandboxed child may have made.
pub fn copy_instructions_above(worktree: &Path, checkout: &Path, written: &Written) -> Result<()> {
    let is_safe = |path: &Path| path.is_file() && !written.crosses_untrusted_link(path);
    let above = worktree
        .parent()
        .context("the worktree has no folder above it")?;
    // Remove earlier copies. Usually there are none, so errors are ignored.
    fs::remove_dir_all(above.join(RULES)).ok();
    fs::remove_file(above.join(FILES[0])).ok();
    fs::remove_file(above.join(SERVERS)).ok();

    let mut folders: Vec<&Path> = checkout.ancestors().skip(1).collect();
    folders.retain(|folder| !worktree.starts_with(folder));
    folders.reverse();
    let mut texts = Vec::new();
    for (depth, folder) in folders.into_iter().enumerate() {
        texts.extend(
            FILES
                .iter()
                .map(|name| folder.join(name))
                .filter(|path| is_safe(path))
                .filter_map(|path| fs::read(path).ok()),
        );
        for rule in WalkDir::new(folder.join(RULES))
            .follow_links(true)
            .into_iter()
            .flatten()
            .filter(|rule| is_safe(rule.path()))
        {
            let name = rule.path().strip_prefix(folder.join(RULES))?;
            copy(
                rule.path(),
                &above.join(RULES).join(depth.to_string()).join(name),
            )?;
        }
        if is_safe(&folder.join(SERVERS)) {
            copy(&folder.join(SERVERS), &above.join(SERVERS))?;
        }
    }
    if texts.is_empty() {
        return Ok(());
    }
    write_plain(&above.join(FILES[0]), texts.join(&b"\n\n"[..]))
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().unwrap_or(to))
        .and_then(|()| fs::copy(from, to))
        .with_context(|| format!("cannot copy {}", from.display()))?;
    Ok(())
}
