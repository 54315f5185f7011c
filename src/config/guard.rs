//! An org's `guard:` block and its `checks:`.

use std::path::Path;

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::yaml::{Amount, Argv, Filled, Spanned, Word, error_at, scalar};
use crate::model::terms::{self, Check, GitVerb, Guard, Predicate, Rule};
use crate::model::text::one_line;

/// An org's guard.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "guard")]
pub(super) struct GuardFile {
    /// What a session may do with git in its workplace.
    #[schemars(extend("default" = []))]
    allow_git: Option<Vec<Word<GitVerb>>>,
    /// The org's own rules.
    #[schemars(extend("default" = []))]
    rules: Option<Vec<Spanned<RuleFile>>>,
}

/// A rule of the guard. It has exactly one predicate.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "rule")]
pub(super) struct RuleFile {
    /// Unique in the org.
    name: Filled,
    /// A predicate: no file that matches this glob is written, added or removed. It starts at the
    /// repository's top.
    immutable: Option<Glob>,
    /// A predicate: no edit adds a match of this regular expression.
    forbid: Option<Pattern>,
    /// A glob that narrows `forbid` to some files.
    r#in: Option<Glob>,
    /// A predicate: no command matches this regular expression, with quotes and wrappers such as
    /// `sudo` taken off.
    forbid_command: Option<Pattern>,
    /// A predicate: a command that matches this has succeeded before any that matches `before`
    /// runs.
    require_precedent: Option<Pattern>,
    /// The regular expression that goes with `require_precedent`.
    before: Option<Pattern>,
    /// A predicate: this program exits 0. Exit 1 breaks the rule, and what it prints is the reason.
    /// Anything else, or 20 s, blocks too.
    covenant: Option<Argv>,
    /// `warn` records a breach without blocking.
    #[schemars(extend("default" = "block"))]
    mode: Option<Word<Mode>>,
    /// What the session is told when it breaks the rule.
    reason: Option<Filled>,
}

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum Mode {
    Block,
    Warn,
}

/// An entry of `checks`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "check")]
pub(super) struct CheckFile {
    /// Unique in the org.
    name: Filled,
    /// The program and its arguments. Exit 0 passes.
    argv: Argv,
    /// How long the check may take. After that it counts as unjudged.
    #[schemars(extend("default" = 15))]
    timeout_minutes: Option<Amount>,
    /// Globs for its test files, within the workplace, besides those with the usual names. A check
    /// that names no tests gets trials only with this key.
    #[schemars(extend("default" = []))]
    tests: Option<Vec<Glob>>,
    /// A glob for the JUnit XML that it writes, within the workplace. cargo and go need none.
    report: Option<ReportGlob>,
}

impl GuardFile {
    /// Overrides `below` with each key that is set.
    pub fn over(self, below: Guard, path: &Path) -> Result<Guard> {
        let has_own_rules = self.rules.is_some();
        let mut rules: Vec<Rule> = Vec::new();
        for Spanned {
            value: rule,
            referenced,
        } in self.rules.unwrap_or_default()
        {
            let name = one_line(&rule.name.0, 100);
            if rules.iter().any(|other| other.name == name) || name.starts_with("built-in") {
                return Err(error_at(
                    path,
                    referenced,
                    format!("the rule name `{name}` is taken; choose another"),
                ));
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
                (None, Some(pattern), within, None, None, None, None) => Predicate::Forbid {
                    pattern: pattern.0,
                    within: within.map(|glob| glob.0),
                },
                (None, None, None, Some(pattern), None, None, None) => {
                    Predicate::ForbidCommand(pattern.0)
                }
                (None, None, None, None, Some(precedent), Some(before), None) => {
                    Predicate::RequirePrecedent {
                        precedent: precedent.0,
                        before: before.0,
                    }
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
        Ok(Guard {
            allow_git: match self.allow_git {
                Some(verbs) => verbs.into_iter().map(|verb| verb.0).collect(),
                None => below.allow_git,
            },
            rules: if has_own_rules { rules } else { below.rules },
        })
    }
}

pub(super) fn checks(written: Vec<Spanned<CheckFile>>, path: &Path) -> Result<Vec<Check>> {
    let mut checks: Vec<Check> = Vec::new();
    for Spanned {
        value:
            CheckFile {
                name,
                argv,
                timeout_minutes,
                tests,
                report,
            },
        referenced,
    } in written
    {
        let name = one_line(&name.0, 100);
        if checks.iter().any(|other| other.name == name) {
            return Err(error_at(
                path,
                referenced,
                format!("the check name `{name}` is taken; choose another"),
            ));
        }
        checks.push(Check {
            name,
            argv: argv.in_workplace()?,
            timeout: timeout_minutes.unwrap_or(Amount(15.0)).minutes(),
            tests: tests.into_iter().flatten().map(|glob| glob.0).collect(),
            report: report.map(|glob| glob.0),
        });
    }
    Ok(checks)
}

/// A glob that stays within a workplace.
pub(super) struct ReportGlob(String);

impl<'de> Deserialize<'de> for ReportGlob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            let leaves =
                text.starts_with(['/', '~', '$']) || text.split('/').any(|step| step == "..");
            if leaves || text.is_empty() {
                return Err(
                    "a report lies within the workplace, such as `report.xml` or `build/**/*.xml`"
                        .to_owned(),
                );
            }
            terms::glob(text).map_err(|error| error.to_string())?;
            Ok(Self(text.to_owned()))
        })
    }
}

pub(super) struct Glob(String);

impl<'de> Deserialize<'de> for Glob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, |text| {
            terms::glob(text)
                .map(|_| Self(text.to_owned()))
                .map_err(|error| error.to_string())
        })
    }
}

pub(super) struct Pattern(String);

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Filled(text) = Filled::deserialize(deserializer)?;
        let cause = |error: regex::Error| {
            error
                .to_string()
                .rsplit("error: ")
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        terms::regex(&text).map_err(|error| {
            de::Error::custom(format!(
                "this is not a regular expression: {}",
                cause(error)
            ))
        })?;
        Ok(Self(text))
    }
}
