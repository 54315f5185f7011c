//! A live line on the terminal while a session runs.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish};
use jiff::Timestamp;

use crate::claude::recap::Recap;
use crate::model::run::Run;
use crate::model::text::{duration, printable};
use crate::process::folder::ChildFolder;
use crate::process::lines::Tail;

const REFRESH: Duration = Duration::from_millis(200);

/// Never returns. Dropping it clears the line.
pub async fn show(run: &Run, attempt: &ChildFolder) {
    let spinner = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    let (mut tail, mut recap) = (Tail::new(attempt.stdout()), Recap::default());
    loop {
        let seconds = Timestamp::now()
            .duration_since(run.started_at)
            .as_secs()
            .max(1)
            .unsigned_abs();
        let mut message = duration(Duration::from_secs(seconds));
        if run.has_a_session() {
            recap.catch_up(&mut tail, false);
            message += &format!(
                " · turn {} · {}",
                recap.replies,
                recap.current_tool.as_deref().unwrap_or("thinking")
            );
        }
        spinner.set_message(printable(&message));
        spinner.tick();
        tokio::time::sleep(REFRESH).await;
    }
}
