//! Trials: further runs of a check, which tell what its result on a revision is worth.

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Trial {
    /// On the revision, after a failure there.
    Again,
    /// On the task's start.
    Before,
    /// On the start, with the change's tests.
    Proof,
    /// On the revision, with the tests that the start had.
    OldTests,
    /// The same, after a failure there.
    OldTestsAgain,
}

impl Trial {
    /// To follow a check's name.
    pub fn worded(self) -> &'static str {
        match self {
            Self::Again => "run again",
            Self::Before => "on the task's start",
            Self::Proof => "with only the change's test files",
            Self::OldTests => "with the test files as they were",
            Self::OldTestsAgain => "with those once more",
        }
    }
}
