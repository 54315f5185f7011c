//! SVG charts of cost, quota and jobs. Sizes are attributes, since the content security policy forbids inline styles.

use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use maud::{Markup, html};

use super::address;
use super::layout::name;
use super::parts::standing;
use crate::limits::decision::{DAY, WEEK};
use crate::model::hold::Window;
use crate::report::cost::{self, By, CostRow, LIST_PRICES};
use crate::report::payoff::{self, Payoff};
use crate::report::situation::Situation;
use crate::report::status::Status;

const DAYS: i64 = 14;
const PAYOFF_DAYS: u32 = 30;
const MAX_JOBS: usize = 40;
const MAX_MARKS: u32 = 48;
const BAR_HEIGHT: f64 = 96.0;

fn percent(share: f64) -> String {
    // With more precision, the chart's markup would change on every live refresh.
    format!("{:.1}%", share * 100.0)
}

/// Where `time` lies in a span that begins at `start`, from 0 to 1.
fn place(time: Timestamp, start: Timestamp, span: Duration) -> f64 {
    time.duration_since(start).as_secs_f64() / span.as_secs_f64()
}

pub async fn cost(situation: &Situation<'_>, status: &Status) -> Result<Markup> {
    let zone = situation.config().zone();
    let first = zone
        .to_datetime(situation.now)
        .date()
        .checked_sub(jiff::Span::new().days(DAYS - 1))?;
    let report = cost::report(
        situation.resources,
        By::Day,
        None,
        zone.to_timestamp(first.at(0, 0, 0, 0))?,
    )
    .await?;
    let week = cost::report(situation.resources, By::Org, None, situation.now - WEEK).await?;
    let most = report.rows.iter().map(CostRow::usd).fold(0.01, f64::max);
    let slot = |index: usize, share: f64| percent((index as f64 + share) / DAYS as f64);
    Ok(html! {
        section aria-labelledby="cost" {
            h2 #cost { "Cost" }
            dl {
                dt { "Today" } dd { strong { (status.today.worded()) } }
                dt { "7 days" } dd { (week.total.worded()) }
                dt { (DAYS) " days" } dd { (report.total.worded()) }
            }
            svg.chart height="134" role="img" aria-label="Dollars for each day" {
                @for (index, day) in first.series(jiff::Span::new().days(1)).take(DAYS as usize).enumerate() {
                    @let row = report.rows.iter().find(|row| row.key == day.to_string());
                    @let height = row.map_or(0.0, CostRow::usd) / most * BAR_HEIGHT;
                    rect.(if row.is_some() { "column" } else { "empty" }) x=(slot(index, 0.15)) width=(slot(0, 0.7)) y=(format!("{:.1}", 114.0 - height.max(2.0))) height=(format!("{:.1}", height.max(2.0))) rx="2" {
                        title { (day) ": " (row.map_or_else(|| "no sessions".to_owned(), CostRow::worded)) }
                    }
                    @if let Some(row) = row { text.amount x=(slot(index, 0.5)) y=(format!("{:.1}", 109.0 - height)) { (short_amount(row.usd())) } }
                    text x=(slot(index, 0.5)) y="130" { (day.day()) }
                }
            }
            details {
                summary { "Each day" }
                dl { @for row in &report.rows { dt { (row.key) } dd { (row.worded()) } } }
            }
            p.small.muted { (LIST_PRICES) }
        }
    })
}

pub async fn payoff(situation: &Situation<'_>) -> Result<Markup> {
    let since = situation.now - PAYOFF_DAYS * DAY;
    let payoff = Payoff::read(situation.resources, None, since).await?;
    Ok(html! {
        @if payoff.tables().next().is_some() {
            section aria-labelledby="accepted" {
                h2 #accepted { "Accepted in " (PAYOFF_DAYS) " days" }
                .pair {
                    @for (by, rows) in payoff.tables() {
                        table.figures {
                            tr { th { (by) } @for heading in payoff::HEADINGS { th { (heading) } } }
                            @for row in rows { tr { td { (name(&row.key)) } @for cell in row.cells() { td { (cell) } } } }
                        }
                    }
                }
                p.small.muted { "The cost of an accepted task includes that of those which were not." }
            }
        }
    })
}

/// Formats `usd` short enough to fit above a bar on a phone.
fn short_amount(usd: f64) -> String {
    let decimals = usize::from(usd < 9.95);
    format!("{usd:.decimals$}")
}

pub async fn quota(situation: &Situation<'_>, status: &Status) -> Result<Markup> {
    let (config, start, mut windows) = (situation.config(), situation.now - WEEK, Vec::new());
    for (window, reserve) in [
        (Window::FiveHour, config.limits.five_hour_percent),
        (Window::Weekly, config.limits.weekly_percent),
    ] {
        let history = situation.store().reading_history(window, start).await?;
        let level = |percent: f64| format!("{:.1}", 48.0 - percent.clamp(0.0, 100.0) * 0.44);
        windows.push(html! {
            p {
                @match status.quota.iter().find(|reading| reading.window == window) {
                    Some(reading) => { strong { (format!("{:.0}%", reading.percent)) } " of the " (window.name()) " window " span.muted { "until " (config.local_time(reading.resets_at)) } }
                    None => { span.muted { "No current reading of the " (window.name()) " window." } }
                }
            }
            @if !history.is_empty() { svg.chart height="52" role="img" aria-label={ "The " (window.name()) " window over seven days" } {
                line.axis x1="0" x2="100%" y1="48" y2="48" {}
                @if let Some(reserve) = reserve { line.limit x1="0" x2="100%" y1=(level(reserve)) y2=(level(reserve)) {} }
                @for (time, used) in history.iter().step_by(history.len() / 300 + 1) {
                    @let x = percent(place(*time, start, WEEK) * 0.99);
                    line.reading x1=(x) x2=(x) y1="48" y2=(level(*used)) { title { (config.local_time(*time)) ": " (used) "%" } }
                }
            } }
        });
    }
    Ok(html! {
        section aria-labelledby="quota" {
            h2 #quota { "Quota" }
            @for window in windows { (window) }
            p.small.muted { "Each reading of the last seven days. A dashed line is your reserve." }
        }
    })
}

/// A timeline for each job: its runs of the past day, and its slots of the next.
pub async fn jobs(situation: &Situation<'_>) -> Result<Markup> {
    let (config, now, mut rows) = (situation.config(), situation.now, Vec::new());
    let x = |time| percent(place(time, now - DAY, 2 * DAY) * 0.98 + 0.01);
    for job in situation.jobs.jobs.iter().take(MAX_JOBS) {
        let runs = situation.store().runs_of_job(job, MAX_MARKS).await?;
        let slots = situation
            .timetable
            .coming(job, now)
            .take(MAX_MARKS as usize)
            .take_while(|slot| *slot < now + DAY);
        rows.push(html! {
            div {
                a href=(address("/runs", &[("job", &job.name)])) { (name(&job.name)) } " "
                @if let Some(last) = runs.first() { (standing(last)) }
                span.small.muted { @if job.enabled { (job.when) } @else { "disabled" } }
            }
            svg.chart height="24" role="img" aria-label={ "Runs and coming slots of " (job.name) } {
                line.axis x1="0" x2="100%" y1="12" y2="12" {}
                line.limit x1="50%" x2="50%" y1="0" y2="24" {}
                @for run in runs.iter().filter(|run| run.started_at > now - DAY) {
                    @let title = html! { title { (config.local_time(run.started_at)) ": " (run.standing()) } };
                    @if run.failed() {
                        rect.bad x=(x(run.started_at)) y="7" width="10" height="10" transform="translate(-5)" { (title) }
                    } @else {
                        circle.(if run.outcome.is_some() { "good" } else { "busy" }) cx=(x(run.started_at)) cy="12" r="5" { (title) }
                    }
                }
                @for slot in slots { circle.slot cx=(x(slot)) cy="12" r="4" { title { (config.local_time(slot)) } } }
            }
        });
    }
    Ok(html! {
        section aria-labelledby="jobs" {
            h2 #jobs { "Jobs" }
            @if rows.is_empty() { p.muted { "None." } } @else {
                .timeline {
                    @for row in rows { (row) }
                    div {} .scale.small.muted { span { "a day ago" } span { "now" } span { "in a day" } }
                }
            }
            @if situation.jobs.jobs.len() > MAX_JOBS { p.muted { "And " (situation.jobs.jobs.len() - MAX_JOBS) " more." } }
        }
    })
}
