//! Times and zones, as people type them.

use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};

use super::yaml::scalar;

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
