//! Remembers the kinds of write that last failed with 403. No read reveals what a token may write,
//! so this is all that `doctor` knows about its write permissions.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::Fault;
use super::http::{HttpRequest, budget};
use crate::config::service::Service;
use crate::store::Store;

/// Refusals expire, so that a rarely made kind of write does not fail `doctor` forever.
const REPORTED_FOR: SignedDuration = SignedDuration::from_hours(7 * 24);

/// Maps each kind of write to the time of its refusal and the service's message.
type Refusals = BTreeMap<String, (Timestamp, String)>;

pub struct ForbiddenWrites<'a> {
    store: &'a Store,
    memo: String,
}

/// The kind of a write, such as "POST comments".
fn kind_of(request: &HttpRequest) -> String {
    let is_a_name = |part: &&str| part.bytes().all(|byte| byte.is_ascii_lowercase());
    let name = request.path.rsplit('/').find(is_a_name).unwrap_or_default();
    format!("{} {name}", request.method)
}

impl<'a> ForbiddenWrites<'a> {
    pub fn of(store: &'a Store, service: &Service) -> Self {
        let memo = store.own(&format!("forbidden writes {}", budget(service)));
        Self { store, memo }
    }

    /// Records the result of a write. `error` is `None` if it succeeded.
    pub async fn note(&self, request: &HttpRequest, error: Option<&anyhow::Error>) {
        let mut refusals: Refusals = self.store.memo(&self.memo).await.unwrap_or_default();
        match error {
            Some(error) if Fault::has_status(error, &[403]) => {
                refusals.insert(kind_of(request), (Timestamp::now(), format!("{error:#}")));
            }
            None if refusals.remove(&kind_of(request)).is_some() => {}
            _ => return,
        }
        self.store.save_memo(&self.memo, &refusals).await;
    }

    pub async fn problems(&self) -> Vec<String> {
        let mut refusals: Refusals = self.store.memo(&self.memo).await.unwrap_or_default();
        refusals.retain(|_, (time, _)| *time + REPORTED_FOR > Timestamp::now());
        let worded = |(kind, (time, said)): (String, (Timestamp, String))| {
            format!(
                "the last `{kind}` was refused, at {time:.0}: {said}. Let the token do that; the next such write clears this"
            )
        };
        refusals.into_iter().map(worded).collect()
    }
}
