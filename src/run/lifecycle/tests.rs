use super::*;
use crate::model::attempts::Consultation;
use crate::model::outbox::Owed;

const LAG: Duration = Duration::from_secs(15);

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn run_in(phase: Phase) -> Run {
    Run {
        phase,
        ..Run::new("id".into(), "acme", Kind::Task, "1", "title", at(0))
    }
}

fn seeing(stage: Option<Stage>) -> Facts {
    Facts {
        task: Some(Sighting {
            stage,
            asked_at: at(0),
        }),
        admitted: Some(Ok(())),
        folder: Some(FolderContents::default()),
        ..Facts::default()
    }
}

fn absent(second: i64) -> Facts {
    let lookup = Some(Lookup::Absent {
        asked_at: at(second),
    });
    Facts {
        policy: Policy {
            lag: LAG,
            ..Policy::default()
        },
        lookup,
        folder: Some(FolderContents::default()),
        ..Facts::default()
    }
}

fn committed(step: Step) -> (Run, Option<Effect>) {
    match step {
        Step::Commit(run, effect) => (*run, effect),
        other => panic!("expected a commit, got {other:?}"),
    }
}

#[test]
fn a_task_that_left_ready_is_not_claimed() {
    for phase in [Phase::Reserved, Phase::Claimed] {
        for stage in [
            None,
            Some(Stage::Unreleased),
            Some(Stage::InProgress),
            Some(Stage::Done),
        ] {
            let (run, effect) = committed(next(&run_in(phase), &seeing(stage), at(0)));
            assert_eq!(
                (run.phase, run.outcome, effect),
                (Phase::Closed, Some(Outcome::NotStarted), None)
            );
            assert!(!run.failed());
        }
    }
}

#[test]
fn only_an_attempt_that_never_began_is_prepared_again() {
    let mut run = run_in(Phase::Running);
    run.attempts.count = 1;
    let with = |child| Facts {
        child: Some(child),
        ..Facts::default()
    };
    assert_eq!(
        committed(next(&run, &with(Child::Unstarted), at(0)))
            .0
            .phase,
        Phase::Claimed
    );
    assert_eq!(next(&run, &with(Child::Alive), at(0)), Step::AwaitChild);
    let lost = Child::Ended(AttemptResult::new(Outcome::Lost, None, at(0)).into());
    assert_eq!(
        committed(next(&run, &with(lost), at(0))).0.phase,
        Phase::Exited
    );
}

#[test]
fn an_entry_is_absent_only_after_the_lag() {
    let mut run = Run {
        outcome: Some(Outcome::Succeeded),
        ended_at: Some(at(100)),
        ..run_in(Phase::Exited)
    };
    run.attempts.inspected = true;
    assert_eq!(next(&run, &absent(114), at(120)), Step::Wait(at(115)));
    let (run, _) = committed(next(&run, &absent(115), at(120)));
    assert_eq!(run.outbox.owed, [Owed::Draft, Owed::Receipt]);
    assert!(run.flags.contains(&Flag::Backfilled));
}

#[test]
fn a_write_of_unknown_fate_is_looked_for_before_it_is_repeated() {
    let mut run = run_in(Phase::Verified);
    run.outbox.owed = vec![Owed::Draft];
    run.outbox.sent_at = Some(at(100));
    assert_eq!(
        next(&run, &Facts::default(), at(101)),
        Step::LookUp(Owed::Draft)
    );
    assert_eq!(next(&run, &absent(101), at(101)), Step::Wait(at(115)));
    assert_eq!(
        committed(next(&run, &absent(115), at(115))).1,
        Some(Effect::Create(Owed::Draft))
    );
}

#[test]
fn a_run_that_is_cut_short_in_its_second_opinion_keeps_what_its_inspection_found() {
    let mut run = run_in(Phase::Running);
    run.attempts.count = 2;
    run.attempts.consultation = Some(Consultation {
        flags: vec![(Flag::Unwitnessed, "a flag".to_owned())],
        remarks: vec!["a remark".to_owned()],
        ..Consultation::default()
    });
    let reasons = cut_short(run, at(1)).joined_reasons("; ");
    assert!(reasons.starts_with("a flag; a remark"), "{reasons}");
}
