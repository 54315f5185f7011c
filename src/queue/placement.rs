//! Resolves `--workplace`, or the current directory, to an org and the workplace name that a task stores.

use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;

use crate::config::location::expand;
use crate::config::{Config, Org};
use crate::model::error::bad_input;

/// Large enough for a link to a Notion page.
const MAX_NAME_BYTES: usize = 1000;

pub struct Placement<'a> {
    pub org: &'a Org,
    pub workplace: String,
    /// Why a task in this workplace would be skipped for now. Only a warning: the checkout may
    /// exist by the time it runs.
    pub doubt: Option<String>,
}

/// `org` is the value of `--org`, and `written` that of `--workplace`.
pub fn place<'a>(
    config: &'a Config,
    org: Option<&str>,
    written: Option<&str>,
    cwd: &Path,
) -> Result<Placement<'a>> {
    let Some(written) = written.map(str::trim) else {
        return around(config, org, cwd)?.ok_or_else(|| {
            bad_input!(
                "{}; go to one, or name one with --workplace",
                in_no_checkout(config, org, cwd)
            )
        });
    };
    if written.is_empty() || written.len() > MAX_NAME_BYTES || written.contains(char::is_control) {
        return Err(bad_input!(
            "--workplace takes a checkout's name or path: one line, of 1 to {MAX_NAME_BYTES} bytes"
        ));
    }
    let org = org.or_else(|| owner(config, written).filter(|_| !is_a_path(written)));
    if !is_a_path(written)
        || config
            .org(org)
            .is_ok_and(|org| is_also_workplace_name(config, org, written))
    {
        return Ok(by_name(config, config.org(org)?, written));
    }
    let path =
        expand(Path::new(written), cwd).map_err(|error| bad_input!("--workplace: {error}"))?;
    around(config, org, &path)?
        .ok_or_else(|| bad_input!("--workplace: {}", in_no_checkout(config, org, &path)))
}

/// The name of the only org that has a checkout of this name.
pub fn owner<'a>(config: &'a Config, workplace: &str) -> Option<&'a str> {
    let has_it = |org: &&Org| config.workplace(org, workplace.trim()).is_ok();
    let mut owners = config.orgs.iter().filter(has_it);
    let first = owners.next()?;
    owners.next().is_none().then_some(&first.name)
}

/// Whether two names refer to the same checkout, which need not exist on this host.
pub fn is_same(config: &Config, org: &Org, one: &str, other: &str) -> bool {
    if let (Ok(one), Ok(other)) = (config.workplace(org, one), config.workplace(org, other)) {
        return one == other;
    }
    let (one, other) = (one.to_lowercase(), other.to_lowercase());
    Path::new(&one).ends_with(&other) || Path::new(&other).ends_with(&one)
}

fn is_a_path(written: &str) -> bool {
    let is_a_step = |part| !matches!(part, Component::Normal(_));
    written.starts_with(['~', '$']) || Path::new(written).components().any(is_a_step)
}

/// Whether a path also works as a workplace name: `./api` relative to the org's folder, or an absolute path inside it.
fn is_also_workplace_name(config: &Config, org: &Org, written: &str) -> bool {
    let path = Path::new(written);
    let is_yet_to_be_made = !path.exists()
        && !written.contains("..")
        && config
            .org_folders(org)
            .iter()
            .any(|folder| path.starts_with(folder));
    org.is_local() && (config.workplace(org, written).is_ok() || is_yet_to_be_made)
}

fn in_no_checkout(config: &Config, org: Option<&str>, path: &Path) -> String {
    let orgs = config.orgs(org).unwrap_or_default();
    let folders = orgs
        .into_iter()
        .filter_map(|org| config.org_folders(org).pop());
    let folders: Vec<String> = folders.map(|folder| folder.display().to_string()).collect();
    format!(
        "{} is in no checkout under {}",
        path.display(),
        folders.join(" or ")
    )
}

/// The checkout that `path` is in.
fn around<'a>(config: &'a Config, org: Option<&str>, path: &Path) -> Result<Option<Placement<'a>>> {
    let in_org = |org: &'a Org| {
        let top = top_of_checkout(config, org, &path.canonicalize().ok()?)?;
        let workplace = config
            .workplace_name(org, &top)
            .filter(|name| !name.is_empty())?;
        Some(Placement {
            org,
            workplace,
            doubt: None,
        })
    };
    Ok(config.orgs(org)?.into_iter().find_map(in_org))
}

/// The innermost of the org's `workplaces` and the git repository that contain `path`. Falls back
/// to the ancestor that is directly under the org's folder.
fn top_of_checkout(config: &Config, org: &Org, path: &Path) -> Option<PathBuf> {
    // Only the embedded tracker can name a folder within a repository.
    let names = org.workplaces.keys().filter(|_| org.is_local());
    let named = names.filter_map(|name| config.workplace(org, name).ok());
    let tops = named
        .chain(config.repository_of(path))
        .filter(|top| path.starts_with(top));
    let nearest = tops.max_by_key(|top| top.components().count());

    let org_folders = config.org_folders(org);
    let org_folders: Vec<PathBuf> = org_folders
        .iter()
        .filter_map(|folder| folder.canonicalize().ok())
        .collect();
    let is_next_below = |folder: &&Path| {
        org_folders
            .iter()
            .any(|above| folder.parent() == Some(above))
    };
    nearest.or_else(|| path.ancestors().find(is_next_below).map(Path::to_owned))
}

fn by_name<'a>(config: &Config, org: &'a Org, name: &str) -> Placement<'a> {
    let mut placement = Placement {
        org,
        workplace: name.to_owned(),
        doubt: None,
    };
    // The other trackers have names of their own, and refuse one that they do not know.
    if !org.is_local() {
        return placement;
    }
    let Err(reason) = config.workplace(org, name) else {
        return placement;
    };
    let typed = name.to_lowercase();
    let likeness = |known: &String| strsim::jaro_winkler(&typed, &known.to_lowercase());
    let known = checkouts(config, org).into_iter();
    match known.max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        Some(nearest) if nearest.to_lowercase() == typed => placement.workplace = nearest,
        Some(nearest) => {
            placement.doubt = Some(format!("{reason}. The nearest name is `{nearest}`"))
        }
        None => placement.doubt = Some(reason),
    }
    placement
}

/// The names of the checkouts directly under the org's folders.
pub fn checkouts(config: &Config, org: &Org) -> Vec<String> {
    let folders = config.org_folders(org).into_iter();
    let entries = folders.flat_map(fs::read_dir).flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    names
        .filter(|name| !name.starts_with('.') && config.workplace(org, name).is_ok())
        .collect()
}
