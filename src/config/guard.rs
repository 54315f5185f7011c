//! An org's `guard:` block and its `checks:`.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Deserializer, de};
use serde_saphyr::Spanned;

use super::yaml::{Amount, Argv, Filled, Word, error_at, scalar};
use crate::model::terms::{self, Check, GitVerb, Guard, Predicate, Rule};
use crate::model::text::one_line;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct GuardFile {
    allow_git: Option<Vec<Word<GitVerb>>>,
    rules: Option<Vec<Spanned<RuleFile>>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    name: Filled,
    immutable: Option<Glob>,
    forbid: Option<Pattern>,
    r#in: Option<Glob>,
    forbid_command: Option<Pattern>,
    require_precedent: Option<Pattern>,
    before: Option<Pattern>,
    covenant: Option<Argv>,
    mode: Option<Word<Mode>>,
    reason: Option<Filled>,
}

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum Mode {
    Block,
    Warn,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct CheckFile {
    name: Filled,
    argv: Argv,
    timeout_minutes: Option<Amount>,
}

impl GuardFile {
    pub fn resolve(self, path: &Path) -> Result<Guard> {
        let mut rules: Vec<Rule> = Vec::new();
        for Spanned { value: rule, referenced, .. } in self.rules.unwrap_or_default() {
            let name = one_line(&rule.name.0, 100);
            if rules.iter().any(|other| other.name == name) || name.starts_with("built-in") {
                return Err(error_at(path, referenced, format!("the rule name `{name}` is taken; choose another")));
            }
            let predicate = match (
                rule.immutable,
                rule.forbid,
                rule.r#in,
                rule.forbid_command,
                rule.require_precedent,
                rule.before,
                rule.covenant,
            ) {
                (Some(glob), None, None, None, None, None, None) => Predicate::Immutable(glob.0),
                (None, Some(pattern), within, None, None, None, None) => {
                    Predicate::Forbid { pattern: pattern.0, within: within.map(|glob| glob.0) }
                }
                (None, None, None, Some(pattern), None, None, None) => Predicate::ForbidCommand(pattern.0),
                (None, None, None, None, Some(precedent), Some(before), None) => {
                    Predicate::RequirePrecedent { precedent: precedent.0, before: before.0 }
                }
                (None, None, None, None, None, None, Some(argv)) => {
                    Predicate::Covenant(argv.resolve(path.parent().unwrap_or(path))?)
                }
                _ => {
                    let cause = "a rule needs exactly one of `immutable`, `forbid` (which may have `in`), `forbid_command`, \
                        `require_precedent` (with `before`) and `covenant`";
                    return Err(error_at(path, referenced, cause));
                }
            };
            rules.push(Rule {
                name,
                predicate,
                warns: rule.mode.is_some_and(|mode| mode.0 == Mode::Warn),
                reason: rule.reason.map(|reason| reason.0),
            });
        }
        Ok(Guard { allow_git: self.allow_git.into_iter().flatten().map(|verb| verb.0).collect(), rules })
    }
}

pub(super) fn checks(written: Vec<Spanned<CheckFile>>, path: &Path) -> Result<Vec<Check>> {
    let mut checks: Vec<Check> = Vec::new();
    for Spanned { value: CheckFile { name, argv, timeout_minutes }, referenced, .. } in written {
        let name = one_line(&name.0, 100);
        if checks.iter().any(|other| other.name == name) {
            return Err(error_at(path, referenced, format!("the check name `{name}` is taken; choose another")));
        }
        checks.push(Check {
            name,
            argv: argv.in_workplace()?,
            timeout: timeout_minutes.unwrap_or(Amount(15.0)).minutes(),
        });
    }
    Ok(checks)
}

struct Glob(String);

impl<'de> Deserialize<'de> for Glob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| terms::glob(text).map(|_| Self(text.to_owned())).map_err(|error| error.to_string()))
    }
}

struct Pattern(String);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Filled(text) = Filled::deserialize(deserializer)?;
        let cause = |error: regex::Error| error.to_string().rsplit("error: ").next().unwrap_or_default().to_owned();
        terms::regex(&text)
            .map_err(|error| de::Error::custom(format!("this is not a regular expression: {}", cause(error))))?;
        Ok(Self(text))
    }
}
