//! Why a row cannot be read: a newer release wrote it, or it is damaged.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::model::text::one_line;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    /// A release may add a flag, an outcome or any other enum variant without a new format. The
    /// store is intact, and must not be replaced.
    #[error("a newer release wrote `{0}` into it; upgrade agent-worker")]
    Newer(String),
    #[error("{0}")]
    Damaged(String),
}

pub fn parse_row<T: DeserializeOwned>(row: Map<String, Value>) -> Result<T, Unreadable> {
    serde_json::from_value(Value::Object(row)).map_err(|error| {
        let message = error.to_string();
        match unknown_variant(&message) {
            Some(name) => Unreadable::Newer(one_line(name, 80)),
            None => Unreadable::Damaged(message),
        }
    })
}

/// Extracts the name from the message. serde has no error type for this, but uses the same wording for every enum.
fn unknown_variant(message: &str) -> Option<&str> {
    let rest = message.strip_prefix("unknown variant `")?;
    let (name, _) = rest.split_once('`')?;
    Some(name)
}
