//! How a request to a tracker has failed, which decides whether it may be sent again.

/// A request that did not succeed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub status: Option<u16>,
    pub(super) message: String,
    /// Where a redirect leads.
    pub(super) location: Option<String>,
    /// The id of what a write has made, though it failed.
    pub(super) saved_as: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// The service said no, and would again.
    Refused,
    /// It was not acted on, and may work later.
    Deferred,
    /// If it was a write, it may have been saved.
    Unknown,
}

impl Fault {
    pub(super) fn new(kind: FaultKind, status: Option<u16>, message: String) -> Self {
        Self {
            kind,
            status,
            message,
            location: None,
            saved_as: None,
        }
    }

    #[cfg(test)]
    pub fn of_kind(kind: FaultKind) -> Self {
        Self::new(kind, None, format!("a made-up fault ({kind:?})"))
    }

    /// Whether the service will say no to this very request for good. A bad token is no such case:
    /// it keeps all requests out alike, and all go through once it is replaced.
    pub fn is_lasting(error: &anyhow::Error) -> bool {
        Self::kind_of(error) == Some(FaultKind::Refused) && !Self::has_status(error, &[401])
    }

    pub fn kind_of(error: &anyhow::Error) -> Option<FaultKind> {
        error.downcast_ref::<Self>().map(|fault| fault.kind)
    }

    pub fn may_have_landed(error: &anyhow::Error) -> bool {
        Self::kind_of(error) == Some(FaultKind::Unknown)
    }

    /// For a write of several requests, of which the first has landed.
    pub fn half_done(error: anyhow::Error) -> anyhow::Error {
        Self::new(FaultKind::Unknown, None, format!("{error:#}")).into()
    }

    pub fn has_status(error: &anyhow::Error, statuses: &[u16]) -> bool {
        error
            .downcast_ref::<Self>()
            .and_then(|fault| fault.status)
            .is_some_and(|status| statuses.contains(&status))
    }
}
