//! Parses cron lines, including common spellings that croner does not accept.

use std::ops::RangeInclusive;

use serde::{Deserialize, Deserializer};

use super::yaml::scalar;
use crate::model::schedule::Rhythm;

struct Field {
    name: &'static str,
    /// The field's values, after which it wraps round.
    values: RangeInclusive<u32>,
    /// The names of the values, in order.
    words: &'static [&'static str],
}

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = [
    "sunday",
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
];
const FIELDS: [Field; 5] = [
    Field::new("minute", 0..=59, &[]),
    Field::new("hour", 0..=23, &[]),
    Field::new("day of the month", 1..=31, &[]),
    Field::new("month", 1..=12, &MONTHS),
    Field::new("weekday", 0..=6, &WEEKDAYS),
];

pub struct CronLine {
    pub rhythm: Rhythm,
    /// The line as it was written.
    pub text: String,
}

impl<'de> Deserialize<'de> for CronLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            Ok(Self {
                rhythm: parse(text)?,
                text: text.to_owned(),
            })
        })
    }
}

fn parse(text: &str) -> Result<Rhythm, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    if words.len() != FIELDS.len() {
        // The error does not quote the text, since a crontab line's command may hold a secret.
        return Rhythm::cron(text).map_err(|_| {
            format!(
                "this is not a cron line of five fields, or a word such as @daily; {}",
                advice(&words)
            )
        });
    }
    let mut fields = Vec::new();
    for (position, (field, written)) in FIELDS.iter().zip(&words).enumerate() {
        let refuse = |cause: String| format!("the {}, `{written}`, {cause}", field.name);
        let parts: Vec<String> = written.split(',').map(|part| field.plain(part)).collect();
        let plain = parts.join(",");
        // Parse the field by itself, so that an error can name it.
        let mut alone = ["*"; 5];
        alone[position] = &plain;
        Rhythm::cron(&alone.join(" ")).map_err(|_| refuse(field.syntax_hint()))?;
        fields.push(plain);
    }
    Rhythm::cron(&fields.join(" ")).map_err(|error| format!("`{text}` is not a cron line: {error}"))
}

/// A warning if a step is longer than its field, which is valid but misleading: `*/90` in the minutes means hourly.
pub fn overlong_step(text: &str) -> Option<String> {
    let (field, written) =
        FIELDS
            .iter()
            .zip(text.split_whitespace())
            .find(|(field, written)| {
                let mut steps = written
                    .split(',')
                    .filter_map(|part| part.split_once('/')?.1.parse().ok());
                steps.any(|step: usize| step > field.values.clone().count())
            })?;
    Some(format!(
        "the {}, `{written}`, has a step that is longer than the field, which starts again after {}; \
         for an interval, write `every_minutes` in place of `cron`",
        field.name,
        field.values.end()
    ))
}

/// Advice for a line with too many or too few fields.
fn advice(words: &[&str]) -> &'static str {
    const COMMAND: &str = "put only the schedule here, and the command in `argv`";
    let is_a_field = |word: &&str| {
        Rhythm::cron(&format!("* * * * {word}")).is_ok() || word.parse::<u32>().is_ok()
    };
    match words {
        [first, ..] if first.eq_ignore_ascii_case("@every") => {
            "for an interval, write `every_minutes` in place of `cron`"
        }
        [first, ..] if first.eq_ignore_ascii_case("@reboot") => {
            "a job has no slot at start-up, so give it a time"
        }
        [first, _, ..] if first.starts_with('@') => COMMAND,
        [_, _, _, _, _, rest @ ..] if !rest.iter().all(is_a_field) => COMMAND,
        [_, _, _, _, _, ..] => "leave out the seconds and the year",
        _ if words.iter().any(|word| word.contains(':')) => {
            "for a time of day, write `at: 03:17` in place of `cron`"
        }
        _ => "they are minute, hour, day of the month, month and weekday",
    }
}

impl Field {
    const fn new(
        name: &'static str,
        values: RangeInclusive<u32>,
        words: &'static [&'static str],
    ) -> Self {
        Self {
            name,
            values,
            words,
        }
    }

    /// Normalises one item of a comma-separated list: abbreviates long names, and expands a range that wraps round.
    /// Anything else is left to croner.
    fn plain(&self, part: &str) -> String {
        let mut part = part.to_lowercase();
        for word in self.words {
            part = part.replace(word, &word[..3]);
        }
        let (range, step) = part.split_once('/').unwrap_or((&part, "1"));
        let Ok(step @ 1..) = step.parse::<usize>() else {
            return part;
        };
        let ends = range
            .split_once('-')
            .and_then(|(first, last)| self.value(first).zip(self.value(last)));
        let Some((first, last)) = ends.filter(|(first, last)| first > last) else {
            return part;
        };
        let wrapped = (first..=*self.values.end()).chain(*self.values.start()..=last);
        let values: Vec<String> = wrapped
            .step_by(step)
            .map(|value| value.to_string())
            .collect();
        values.join(",")
    }

    fn value(&self, written: &str) -> Option<u32> {
        let mut named = self.values.clone().zip(self.words);
        match named.find(|(_, word)| word[..3] == *written) {
            Some((value, _)) => Some(value),
            None => written
                .parse()
                .ok()
                .filter(|value| self.values.contains(value)),
        }
    }

    fn syntax_hint(&self) -> String {
        let (first, last) = (self.values.start(), self.values.end());
        let names = self
            .words
            .first()
            .map(|word| format!(", names such as {}", &word[..3]));
        format!(
            "is not understood; write `*`, numbers from {first} to {last}{}, or a list or range of those",
            names.unwrap_or_default()
        )
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use jiff::tz::TimeZone;

    use super::*;
    use crate::model::schedule::Schedule;

    fn slots(rhythm: Rhythm) -> Vec<Timestamp> {
        let schedule = Schedule {
            rhythm,
            zone: TimeZone::UTC,
            catch_up: None,
        };
        schedule
            .coming(None, Timestamp::UNIX_EPOCH)
            .take(40)
            .collect()
    }

    #[test]
    fn long_names_and_ranges_that_wrap_mean_what_they_say() {
        for (written, plain) in [
            ("0 0 * * Friday", "0 0 * * 5"),
            ("0 0 1 January,JULY *", "0 0 1 1,7 *"),
            ("0 0 * * monday-friday", "0 0 * * 1-5"),
            ("0 22-6 * * *", "0 22,23,0-6 * * *"),
            ("0 22-6/3 * * *", "0 22,1,4 * * *"),
            ("0 0 * * fri-mon", "0 0 * * 5,6,0,1"),
            ("0 0 * * sat-sun", "0 0 * * 6,0"),
            ("0 0 * * 5-7", "0 0 * * 5,6,0"),
            ("0 0 1 nov-feb *", "0 0 1 11,12,1,2 *"),
            ("*/90 */48 * * *", "0 0 * * *"),
            ("*/60 */24 L * *", "0 0 L * *"),
            ("0 0 * * friday#2", "0 0 * * 5#2"),
            ("@daily", "0 0 * * *"),
        ] {
            assert_eq!(
                slots(parse(written).unwrap()),
                slots(Rhythm::cron(plain).unwrap()),
                "{written}"
            );
        }
    }

    #[test]
    fn a_refusal_names_the_field_or_the_key_to_use() {
        for (written, complaint) in [
            (
                "0 25 * * *",
                "the hour, `25`, is not understood; write `*`, numbers from 0 to 23",
            ),
            ("0 0 * * freitag", "the weekday, `freitag`,"),
            ("*/0 * * * *", "the minute, `*/0`,"),
            ("@every 1h", "`every_minutes`"),
            ("17 3 * * * /usr/bin/backup --all", "the command in `argv`"),
            ("@daily backup", "the command in `argv`"),
            ("*-*-* 03:17:00", "`at: 03:17`"),
            ("0 0 0 * * *", "leave out the seconds"),
            ("0 0 *", "minute, hour, day"),
        ] {
            let said = parse(written).unwrap_err();
            assert!(said.contains(complaint), "{written}: {said}");
        }
    }
}
