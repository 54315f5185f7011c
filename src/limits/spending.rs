//! Recent spending for the budgets, allowing for a clock that may have been wrong.
//!
//! Spending that is dated in the future still counts, since it may be today's clock that is wrong.
//! But it counts from when it was first noticed, so that it blocks work for one budget period at most.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::decision::WEEK;
use crate::store::Store;

const MEMO: &str = "spending in the future";

/// The time of the newest future-dated expense, and the time at which it is counted instead.
#[derive(Serialize, Deserialize)]
struct Redated {
    from: Timestamp,
    to: Timestamp,
}

/// The time and the amount in dollars of each expense in the `span` before `now`. Newest first.
pub async fn within(
    store: &Store,
    span: Duration,
    now: Timestamp,
) -> Result<Vec<(Timestamp, f64)>> {
    let mut spending = store.spending(now - span).await?;
    let Some(newest) = newest_in_the_future(&spending, now) else {
        return Ok(spending);
    };
    let memo = store.own(MEMO);
    let redated = match store.memo::<Redated>(&memo).await {
        Some(known) if known.from == newest && known.to <= now => known,
        _ => {
            let noticed = Redated {
                from: newest,
                to: now,
            };
            store.save_memo(&memo, &noticed).await;
            noticed
        }
    };
    let shift = redated.from.duration_since(redated.to);
    for (time, _) in spending.iter_mut().filter(|(time, _)| *time > now) {
        *time -= shift;
    }
    spending.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
    Ok(spending)
}

/// Takes the spending that is dated in the future out of every budget.
pub async fn ignore_future_spending(store: &Store) -> Result<()> {
    let now = Timestamp::now();
    let spending = store.spending(now).await?;
    if let Some(newest) = newest_in_the_future(&spending, now) {
        let long_ago = Redated {
            from: newest,
            to: now - WEEK,
        };
        store.save_memo(&store.own(MEMO), &long_ago).await;
    }
    Ok(())
}

fn newest_in_the_future(spending: &[(Timestamp, f64)], now: Timestamp) -> Option<Timestamp> {
    let (newest, _) = spending.first()?;
    (*newest > now).then_some(*newest)
}
