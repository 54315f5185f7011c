use std::collections::BTreeSet;

use super::*;

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

fn schedule(rhythm: Rhythm, zone: &str) -> Schedule {
    Schedule {
        rhythm,
        zone: TimeZone::get(zone).unwrap(),
        catch_up: None,
    }
}

fn cron(expression: &str, zone: &str) -> Schedule {
    schedule(Rhythm::cron(expression).unwrap(), zone)
}

/// Does what the worker does at one moment, and returns the slot that ran.
fn tick(
    schedule: &Schedule,
    history: &mut Option<JobHistory>,
    now: Timestamp,
) -> Option<Timestamp> {
    match schedule.due(*history, now) {
        Due::No => None,
        Due::Note(next) => history.replace(next).and(None),
        Due::Run(next) => Some(history.insert(next).slot),
    }
}

/// The times of the runs when the worker checks every minute for a day, having last run at `start`.
fn day_of_runs(schedule: &Schedule, start: &str) -> Vec<String> {
    let mut history = Some(JobHistory::at(time(start)));
    let minutes = time(start)
        .series(jiff::Span::new().minutes(1))
        .take(24 * 60);
    let runs = minutes.filter(|now| tick(schedule, &mut history, *now).is_some());
    runs.map(|now| {
        now.to_zoned_datetime(schedule.zone.clone())
            .strftime("%H:%M%z")
            .to_string()
    })
    .collect()
}

#[test]
fn a_repeated_time_runs_once_and_a_missing_one_at_the_first_valid_instant() {
    let (autumn, spring) = ("2026-11-01T00:00-04:00", "2026-03-08T00:00-05:00");
    assert_eq!(
        day_of_runs(&cron("30 1 * * *", "America/New_York"), autumn),
        ["01:30-0400"]
    );
    assert_eq!(
        day_of_runs(&cron("30 1,13 * * *", "America/New_York"), autumn),
        ["01:30-0400", "13:30-0500"]
    );
    assert_eq!(
        day_of_runs(&cron("30 2 * * *", "America/New_York"), spring),
        ["03:00-0400"]
    );
    assert_eq!(
        day_of_runs(&cron("30 2,14 * * *", "America/New_York"), spring),
        ["03:00-0400", "14:30-0400"]
    );
}

#[test]
fn an_interval_keeps_its_pace_through_a_clock_change_and_a_late_start() {
    let hourly = schedule(Rhythm::Every(Duration::from_hours(1)), "America/New_York");
    assert_eq!(
        day_of_runs(&hourly, "2026-11-01T00:10-04:00")[..3],
        ["01:10-0400", "01:10-0500", "02:10-0500"]
    );

    let mut history = None;
    assert!(tick(&hourly, &mut history, time("2026-06-01T10:00Z")).is_some());
    assert_eq!(
        tick(&hourly, &mut history, time("2026-06-01T13:20Z")),
        Some(time("2026-06-01T13:00Z"))
    );
    assert_eq!(
        hourly.coming(history, time("2026-06-01T13:21Z")).next(),
        Some(time("2026-06-01T14:00Z"))
    );
}

#[test]
fn a_slot_stays_due_until_its_day_ends_and_for_six_hours_at_least() {
    let history = Some(JobHistory::at(time("2026-05-01T00:00Z")));
    let runs = |schedule: &Schedule, now| matches!(schedule.due(history, time(now)), Due::Run(_));
    let (morning, night) = (
        cron("0 7 * * *", "Europe/Berlin"),
        cron("0 23 * * *", "Europe/Berlin"),
    );
    assert!(runs(&morning, "2026-06-01T23:59+02:00") && !runs(&morning, "2026-06-02T00:00+02:00"));
    assert!(runs(&night, "2026-06-02T04:59+02:00") && !runs(&night, "2026-06-02T05:00+02:00"));
    let brief = Schedule {
        catch_up: Some(Duration::from_mins(30)),
        ..morning
    };
    assert!(runs(&brief, "2026-06-01T07:29+02:00") && !runs(&brief, "2026-06-01T07:30+02:00"));
}

#[test]
fn an_expired_slot_is_one_miss() {
    let (morning, mut history) = (
        cron("0 7 * * *", "UTC"),
        Some(JobHistory::at(time("2026-05-01T07:00Z"))),
    );
    assert_eq!(
        tick(&morning, &mut history, time("2026-06-02T01:00Z")),
        None
    );
    assert_eq!(history.unwrap().missed, Some(time("2026-06-01T07:00Z")));
    assert_eq!(morning.due(history, time("2026-06-02T02:00Z")), Due::No);
}

#[test]
fn a_new_job_looks_at_todays_slots_only() {
    let night = cron("0 23 * * *", "UTC");
    assert_eq!(night.due(None, time("2026-06-02T00:30Z")), Due::No);
    assert!(matches!(
        night.due(None, time("2026-06-02T23:30Z")),
        Due::Run(_)
    ));
}

#[test]
fn a_clock_that_was_far_ahead_does_not_silence_a_job() {
    for schedule in [
        cron("0 7 * * *", "UTC"),
        schedule(Rhythm::Every(Duration::from_hours(20)), "UTC"),
    ] {
        let mut history = Some(JobHistory::at(time("2036-01-01T07:00Z")));
        assert_eq!(
            tick(&schedule, &mut history, time("2026-06-01T12:00Z")),
            None
        );
        assert!(tick(&schedule, &mut history, time("2026-06-02T08:00Z")).is_some());
    }
}

/// A year in which the worker wakes at slots and at random, is down for hours or days, and has its
/// clock stepped either way. Only the stored history survives from one tick to the next.
#[test]
fn no_slot_fires_twice_in_a_year_of_restarts_and_clock_changes() {
    let zones = [
        "UTC",
        "America/New_York",
        "Europe/Berlin",
        "Australia/Lord_Howe",
        "America/Santiago",
        "Asia/Kathmandu",
    ];
    let expressions = [
        "30 1 * * *",
        "30 2 * * *",
        "0 0 * * *",
        "45 23 * * *",
        "15 2,14 * * *",
        "0 2 * * sun",
    ];
    let cases = zones
        .iter()
        .flat_map(|zone| expressions.map(|expression| (zone, expression)));
    for (seed, (zone, expression)) in (0..).zip(cases) {
        let (schedule, mut random) = (cron(expression, zone), fastrand::Rng::with_seed(seed));
        let (mut now, end) = (time("2026-01-01T00:00Z"), time("2027-01-01T00:00Z"));
        let all_slots: BTreeSet<_> = schedule
            .coming(None, time("2025-12-30T00:00Z"))
            .take(800)
            .collect();
        let (mut history, mut fired, mut furthest) = (None, BTreeSet::new(), now);
        while now < end {
            let ran = tick(&schedule, &mut history, now);
            let case = format!("`{expression}` in {zone} at {now}");
            if let Some(slot) = ran {
                // By wall time, so that the two passes of a repeated hour count as one slot.
                assert!(
                    fired.insert(schedule.zone.to_datetime(slot)),
                    "fired twice: {case}"
                );
                assert!(
                    all_slots.contains(&slot) && slot <= now,
                    "fired outside the schedule: {case}"
                );
            }
            assert!(
                ran.is_some() || !all_slots.contains(&now) || now <= furthest,
                "slept through a slot: {case}"
            );
            furthest = furthest.max(now);
            now = match random.u32(..100) {
                ..45 => schedule.coming(history, now).next().unwrap(),
                45..88 => now + SignedDuration::from_secs(random.i64(1..3 * 3600)),
                88..91 => now + SignedDuration::from_secs(random.i64(1..4 * 86_400)),
                _ => furthest - SignedDuration::from_secs(random.i64(1..30 * 3600)),
            };
        }
        assert!(
            fired.len() * 2 > all_slots.range(..end).count(),
            "`{expression}` in {zone} hardly ran"
        );
    }
}
