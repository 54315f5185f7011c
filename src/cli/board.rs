//! `board`

use anyhow::Result;

use super::Globals;
use super::output::say;
use crate::board::{self, Announce, ListenAddress, Logins, PublicOrigin};

#[derive(clap::Args)]
pub struct Args {
    /// The port [default: the same one each time, if that is free]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Also answer at this address, where your own TLS proxy offers the board
    #[arg(long, value_name = "URL", requires = "port")]
    origin: Option<PublicOrigin>,
    /// Print no login link, as when the output goes to a log
    #[arg(long)]
    quiet: bool,
    /// Print a new login link for the running board
    #[arg(long, conflicts_with_all = ["port", "quiet", "log_out"])]
    link: bool,
    /// End every login and every unused link, at once
    #[arg(long, conflicts_with_all = ["port", "quiet"])]
    log_out: bool,
}

pub async fn run(globals: &Globals, args: Args) -> Result<()> {
    if args.link {
        let links = Logins::of(&globals.config()?.state).new_links()?;
        return links.into_iter().try_for_each(say);
    }
    if args.log_out {
        Logins::of(&globals.config()?.state).end_all()?;
        return say("Every browser is logged out. `agent-worker board --link` prints a new link.");
    }
    let address = ListenAddress {
        port: args.port,
        origin: args.origin,
    };
    let announce: Announce = |link| _ = say(link);
    let announce = (!args.quiet).then_some(announce);
    board::serve(globals.location()?, address, announce).await
}
