//! The status line that `systemctl status` shows for the worker.

use super::scheduler::SchedulerPass;
use crate::limits::admission;
use crate::model::run::Run;
use crate::model::text::duration;
use crate::resources::Resources;

pub fn running(run: &Run, pass: &SchedulerPass) -> String {
    let next = match &pass.next_job {
        Some(job) => format!("job {}", job.name),
        None => "due jobs, then Ready tasks".to_owned(),
    };
    format!(
        "running {} {} of {} (run {}); next: {next}",
        run.kind,
        run.subject,
        run.org,
        run.short_id()
    )
}

/// `refused_config` is why the last reload was refused.
pub async fn idle(
    resources: &Resources,
    pass: &SchedulerPass,
    refused_config: Option<&str>,
) -> String {
    let config = &resources.config;
    let mut parts = vec!["idle".to_owned()];
    let admission = admission::read(resources).await;
    for hold in admission
        .map(|admission| admission.holds)
        .unwrap_or_default()
    {
        parts.push(match hold.until {
            Some(time) => format!(
                "on hold ({}) until {}",
                hold.reason,
                config.local_time(time)
            ),
            None => format!("on hold ({})", hold.reason),
        });
    }
    if let Some(job) = &pass.next_job {
        parts.push(format!(
            "next: job {} at {}",
            job.name,
            config.local_time(job.at)
        ));
    }
    parts.push(format!("looking for tasks every {}", duration(config.poll)));
    parts.extend(refused_config.map(|cause| format!("reload refused: {cause}")));
    parts.extend(pass.errors.first().cloned());
    parts.join("; ")
}
