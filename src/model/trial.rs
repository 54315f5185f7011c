//! Trials: extra runs of a check, which show how far its result on a revision can be trusted.

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::VariantArray,
)]
#[strum(serialize_all = "kebab-case")]
pub enum Trial {
    /// On the revision, after a failure there.
    Again,
    /// On the files from before the task.
    Before,
    /// On the files from before the task, plus the change's tests.
    Proof,
    /// On the revision, with the tests from before the task.
    OldTests,
    /// `OldTests` again, after it failed.
    OldTestsAgain,
}

impl Trial {
    /// Describes the trial, in words that follow a check's name.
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
