//! How a request failed, which decides whether it may be retried.

/// A request that did not succeed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    pub status: Option<u16>,
    pub message: String,
    /// Where a redirect leads.
    pub location: Option<String>,
    /// The id of the object that a write created even though the request failed.
    pub saved_as: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    /// The service refused the request, and would refuse it again.
    Refused,
    /// The request had no effect, and may succeed later.
    Deferred,
    /// The result is unknown: a write may have been saved.
    Unknown,
}

impl Fault {
    pub fn new(kind: FaultKind, status: Option<u16>, message: String) -> Self {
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

    /// Whether the service will always refuse this particular request. A bad token does not count:
    /// it blocks all requests alike, and they all succeed once it is replaced.
    pub fn is_lasting(error: &anyhow::Error) -> bool {
        Self::kind_of(error) == Some(FaultKind::Refused) && !Self::has_status(error, &[401])
    }

    pub fn kind_of(error: &anyhow::Error) -> Option<FaultKind> {
        error.downcast_ref::<Self>().map(|fault| fault.kind)
    }

    pub fn may_have_succeeded(error: &anyhow::Error) -> bool {
        Self::kind_of(error) == Some(FaultKind::Unknown)
    }

    /// Marks an error as `Unknown`, for a write of several requests of which the first has succeeded.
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
