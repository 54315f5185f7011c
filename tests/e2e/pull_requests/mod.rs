//! Pull requests, from `task accept --pr` to their merge.

mod following;
mod on_gitea;
mod on_github;
mod opening;
mod other_remotes;
mod stacks;

/// Runs each of the module's tests against a real Gitea, and against the stand-in for GitHub, whose exchanges are then
/// checked against its API's description.
macro_rules! on_every_forge {
    ($($test:ident),* $(,)?) => {
        mod needs_gitea {
            $(#[test] #[ignore = "needs Gitea: run scripts/test.sh"] fn $test() {
                super::$test(&crate::support::gitea::Gitea::start().team())
            })*
        }
        mod needs_node {
            $(#[test] #[ignore = "needs GitHub's API description: run scripts/test.sh"] fn $test() {
                let github = crate::support::github::Github::new();
                super::$test(&github.team());
                github.check_against_spec().unwrap_or_else(|misfit| panic!("{misfit}"))
            })*
        }
    };
}
use on_every_forge;
