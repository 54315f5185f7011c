//! The one distinction that picks an exit code: the caller's mistake, or ours.

/// Bad usage, config or input. Anywhere in an error's chain, it makes the exit code 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Builds an `anyhow::Error` that holds a [`BadInput`].
macro_rules! bad_input {
    ($($arg:tt)*) => {
        anyhow::Error::new($crate::model::error::BadInput(format!($($arg)*)))
    };
}
pub(crate) use bad_input;
