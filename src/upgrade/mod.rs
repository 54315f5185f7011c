//! Converting what earlier releases have stored. No other module knows formats 1 and 2.
//!
//! The store's rows are converted in the transaction of its migration. A state folder is converted
//! by the first command of its worker that opens the store, in steps that can each be repeated.

mod folders;
mod rows;
mod snapshots;

use std::fs;

use anyhow::{Context, Result};

pub use self::rows::ROWS;
use crate::config::{Config, Turn};
use crate::files::write_atomically;
use crate::resources::Resources;
use crate::store::{Access, Store};

const FORMAT: i64 = 3;

pub async fn open_store(config: Config, access: Access) -> Result<Resources> {
    let store = Store::open(&config, access, ROWS).await?;
    let resources = Resources::new(config, store);
    let state = &resources.config.state;
    let is_current = || {
        fs::read_to_string(state.format()).is_ok_and(|text| {
            text.trim()
                .parse()
                .is_ok_and(|format: i64| format >= FORMAT)
        })
    };
    if access == Access::Peek || is_current() {
        return Ok(resources);
    }
    if state.runs().exists() {
        let _turn = state.wait_for_turn(Turn::Decision).await?;
        if !is_current() {
            let converted = folders::convert(&resources).await;
            converted.with_context(|| format!("cannot upgrade {}", state.path().display()))?;
        }
    } else if access == Access::Read {
        return Ok(resources);
    }
    write_atomically(&state.format(), format!("{FORMAT}\n").as_bytes())?;
    Ok(resources)
}
