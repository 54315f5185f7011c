//! Strict YAML, with errors that give file, line and cause, and the value types that files share.
//!
//! Each type checks itself while it is parsed, which is what gives its error a line.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use anyhow::Result;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::{Error, Location, UserMessageFormatter};

use crate::files::text_file;
use crate::model::error::bad_input;
use crate::model::text::one_line;

pub fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T> {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        // An excerpt would copy the lines around the mistake, and any secret in them, into a log.
        with_snippet: false,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        let location = error.location().unwrap_or(Location::UNKNOWN);
        let line = text
            .lines()
            .nth((location.line() as usize).saturating_sub(1))
            .unwrap_or_default();
        error_at(path, location, cause(error.original_error()) + hint(line))
    })
}

/// The dotted paths, such as `limits.daily_usd`, of the file's keys that have no value.
pub fn empty_keys(path: &Path) -> Vec<String> {
    fn collect(value: &Value, above: &str, found: &mut Vec<String>) {
        match value {
            Value::Null => found.push(above.trim_start_matches('.').to_owned()),
            Value::Array(items) => items.iter().for_each(|item| collect(item, above, found)),
            Value::Object(keys) => {
                for (key, value) in keys {
                    collect(value, &format!("{above}.{key}"), found);
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    if let Ok(document) = text_file::read(path).and_then(|text| parse(path, &text)) {
        collect(&document, "", &mut found);
    }
    found
}

pub fn error_at(path: &Path, location: Location, cause: impl fmt::Display) -> anyhow::Error {
    bad_input!("{}:{}: {cause}", path.display(), location.line().max(1))
}

/// A value with its line. The parser's own type cannot be given a schema.
#[derive(Deserialize)]
#[serde(from = "serde_saphyr::Spanned<T>")]
pub struct Spanned<T> {
    pub value: T,
    pub referenced: Location,
}

impl<T> From<serde_saphyr::Spanned<T>> for Spanned<T> {
    fn from(parsed: serde_saphyr::Spanned<T>) -> Self {
        Self {
            value: parsed.value,
            referenced: parsed.referenced,
        }
    }
}

/// An optional key, with its line for a later error.
pub type Placed<T> = Option<Spanned<T>>;

pub fn place<T>(value: &Placed<T>) -> Option<Location> {
    value.as_ref().map(|value| value.referenced)
}

pub fn bare<T>(value: Placed<T>) -> Option<T> {
    value.map(|value| value.value)
}

/// A hint for mistakes that are invisible, or that the parser explains only in its own jargon.
fn hint(line: &str) -> &'static str {
    if line.contains('\u{a0}') {
        "; this line has a no-break space in it, so retype its spaces"
    } else if line
        .strip_prefix("cron:")
        .is_some_and(|value| value.trim_start().starts_with(['*', '@']))
    {
        "; put the cron line in quotes"
    } else if line.starts_with("```") {
        "; this is a Markdown fence, so remove it and the one that closes it"
    } else {
        ""
    }
}

fn cause(error: &Error) -> String {
    match error {
        Error::SerdeUnknownField {
            field, expected, ..
        } => {
            let field = one_line(field, 60);
            match super::unknown_key::advice(&field, expected) {
                Some(advice) => format!("unknown key `{field}`; {advice}"),
                None => format!("unknown key `{field}`"),
            }
        }
        Error::Eof { .. } => "the file is empty, or ends too soon".to_owned(),
        Error::NullIntoString { .. } => "this key has no value; fill it in".to_owned(),
        Error::SerdeMissingField { field, .. } => format!("the key `{field}` is missing; add it"),
        Error::Unexpected {
            expected: "sequence start",
            ..
        } => "expected a list here, as in [one, two]".to_owned(),
        Error::Unexpected {
            expected: "mapping start",
            ..
        } => "expected keys with values here, as in `key: value`".to_owned(),
        _ => {
            let text = error.render_with_formatter(&UserMessageFormatter);
            one_line(
                text.rsplit_once(" at line ")
                    .map_or(&text, |(cause, _)| cause),
                300,
            )
        }
    }
}

/// Reads any scalar as text and hands it to `parse`, so that the message is ours and has a line.
pub fn scalar<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, D::Error> {
    parse(String::deserialize(deserializer)?.trim()).map_err(de::Error::custom)
}

/// The name of one of an enum's variants, in any letter case.
#[derive(Debug, Clone, Copy)]
pub struct Word<T>(pub T);

impl<'de, T: FromStr + strum::VariantNames> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |word| {
            word.parse()
                .map(Word)
                .map_err(|_| format!("`{word}` is not one of: {}", T::VARIANTS.join(", ")))
        })
    }
}

/// A name that is safe as a folder, a file and a systemd instance.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let fits = name.starts_with(char::is_alphanumeric)
            && name.len() <= 100
            && name
                .chars()
                .all(|c| c.is_alphanumeric() || "._-".contains(c));
        if fits {
            return Ok(Self(name));
        }
        Err(format!(
            "`{}` cannot be a name; use up to 100 letters, digits, `.`, `_` and `-`",
            one_line(&name, 60)
        ))
    }
}

/// This limit keeps later time arithmetic from overflowing.
pub const MAX_AMOUNT: f64 = 1e6;

/// A number above zero.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Amount(pub f64);

impl Amount {
    pub fn parse(text: &str) -> Result<Self, String> {
        match text.parse() {
            Ok(number) if number > 0.0 && number <= MAX_AMOUNT => Ok(Self(number)),
            _ => Err(format!(
                "`{text}` is not a number above 0 and up to {MAX_AMOUNT}, such as 30 or 0.5"
            )),
        }
    }

    pub fn minutes(self) -> Duration {
        Duration::from_secs_f64(self.0 * 60.0)
    }

    pub fn seconds(self) -> Duration {
        Duration::from_secs_f64(self.0)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, Self::parse)
    }
}

#[derive(Debug, Clone, Copy)]
pub struct AmountOrZero(pub Amount);

impl<'de> Deserialize<'de> for AmountOrZero {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            if text.parse() == Ok(0.0) {
                Ok(Amount(0.0))
            } else {
                Amount::parse(text)
            }
        })
        .map(Self)
    }
}

/// A boolean, in any of YAML's spellings: true or false, yes or no, on or off.
#[derive(Debug, Clone, Copy)]
pub struct Switch(pub bool);

impl<'de> Deserialize<'de> for Switch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(Self(true)),
            "false" | "no" | "off" => Ok(Self(false)),
            _ => Err(format!("`{text}` is neither true nor false")),
        })
    }
}

/// A whole number from `MIN` up.
#[derive(Debug, Clone, Copy)]
pub struct Count<const MIN: u32>(pub u32);

impl<'de, const MIN: u32> Deserialize<'de> for Count<MIN> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| match text.parse() {
            Ok(number) if number >= MIN => Ok(Self(number)),
            _ => Err(format!("`{text}` is not a whole number from {MIN} up")),
        })
    }
}

/// Text that is not blank and has no NUL, so that it can be a path or an argument.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Filled(pub String);

impl TryFrom<String> for Filled {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.trim().is_empty() || text.contains('\0') {
            return Err("this value is empty or holds a NUL; fill it in or remove it");
        }
        Ok(Self(text))
    }
}

/// A program and its arguments.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Argv(Vec<String>);

impl Argv {
    /// Returns the argv. A program that is given as a path is resolved against `base`.
    pub fn resolve(mut self, base: &Path) -> Result<Vec<String>> {
        self.0[0] = super::location::expand_program(&self.0[0], base)?
            .to_string_lossy()
            .into_owned();
        Ok(self.0)
    }

    /// Returns the argv, leaving a relative program path to be resolved in the folder where it runs.
    pub fn in_workplace(self) -> Result<Vec<String>> {
        if self.0[0].starts_with(['~', '$']) {
            self.resolve(Path::new("/"))
        } else {
            Ok(self.0)
        }
    }
}

impl TryFrom<Vec<String>> for Argv {
    type Error = &'static str;

    fn try_from(words: Vec<String>) -> Result<Self, Self::Error> {
        match words.first() {
            Some(program) if !program.is_empty() => Ok(Self(words)),
            _ => Err("this list is empty; give a program and its arguments, as in [make, test]"),
        }
    }
}

pub struct TimeOfDay(pub Time);

impl TimeOfDay {
    pub fn parse(text: &str) -> Result<Self, String> {
        ["%H:%M", "%H:%M:00", "%I:%M %p"]
            .iter()
            .find_map(|format| Time::strptime(format, text).ok())
            .map(Self)
            .ok_or_else(|| {
                format!(
                    "`{text}` is not a time of day; write hours and minutes, from 00:00 to 23:59"
                )
            })
    }
}

impl<'de> Deserialize<'de> for TimeOfDay {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, Self::parse)
    }
}

pub struct Zone(pub TimeZone);

impl<'de> Deserialize<'de> for Zone {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |name| {
            TimeZone::get(name).map(Self).map_err(|_| {
                format!("`{name}` is not a time zone; use a name such as Europe/Berlin")
            })
        })
    }
}
