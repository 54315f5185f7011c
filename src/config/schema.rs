//! JSON Schemas of the config and of a job file, for editors and for `docs/keys.md`.
//!
//! Keys and their meanings come from the structs that parse the files. The values below are given
//! in their plainest spelling; the parser also takes others, such as `yes` or another letter case.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::Value;

use super::cron_line::CronLine;
use super::file::ConfigFile;
use super::guard::{Glob, Pattern, ReportGlob};
use super::job_file::JobFile;
use super::limits::{HoursText, Percent};
use super::org_file::{OrgEntry, OrgFile};
use super::rules::{BaseName, CacheFolder};
use super::sandbox::HostEntry;
use super::secrets::SecretName;
use super::service::{ApiUrl, RepoName};
use super::settings::SettingsFile;
use super::variables::EnvFile;
use super::yaml::{
    Amount, AmountOrZero, Argv, Count, Filled, MAX_AMOUNT, Name, Spanned, Switch, TimeOfDay, Word,
    Zone,
};

#[derive(Debug, Clone, Copy, strum::Display, clap::ValueEnum)]
#[strum(serialize_all = "snake_case")]
pub enum FileKind {
    Config,
    Job,
}

impl FileKind {
    pub fn schema(self) -> Value {
        match self {
            Self::Config => root::<ConfigFile>(),
            Self::Job => {
                // A job's session takes the keys of `task`, which are described there.
                let (mut job, settings) = (root::<JobFile>(), root::<SettingsFile>());
                for (key, described) in settings["properties"].as_object().into_iter().flatten() {
                    job["properties"][key] = described.clone();
                }
                job
            }
        }
    }

    /// The schema's file name, by which the config and the job files one folder below it point an editor to it.
    pub fn schema_file(self) -> String {
        format!("{self}.schema.json")
    }
}

/// The schema of `T` in draft 7, the newest draft that editors' YAML plugins fully support.
fn root<T: JsonSchema>() -> Value {
    SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Implements `JsonSchema` for each type, describing what a person writes for it.
macro_rules! written_as {
    ($([$($generics:tt)*] $kind:ty: |$generator:pat_param| $schema:expr;)+) => {$(
        impl<$($generics)*> JsonSchema for $kind {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }

            fn json_schema($generator: &mut SchemaGenerator) -> Schema {
                $schema
            }
        }
    )+};
}

fn text() -> Schema {
    json_schema!({ "type": "string", "minLength": 1 })
}

fn any_scalar() -> Schema {
    json_schema!({ "type": ["string", "number", "boolean"] })
}

written_as! {
    [T: JsonSchema] Spanned<T>: |generator| generator.subschema_for::<T>();
    [T: strum::VariantNames] Word<T>: |_| json_schema!({ "type": "string", "enum": T::VARIANTS });
    [const MIN: u32] Count<MIN>: |_| json_schema!({ "type": "integer", "minimum": MIN });
    [] Amount: |_| json_schema!({ "type": "number", "exclusiveMinimum": 0, "maximum": MAX_AMOUNT });
    [] AmountOrZero: |_| json_schema!({ "type": "number", "minimum": 0, "maximum": MAX_AMOUNT });
    [] Percent: |_| json_schema!({ "type": "number", "minimum": 1, "maximum": 100 });
    [] Switch: |_| json_schema!({ "type": "boolean" });
    [] Argv: |_| json_schema!({ "type": "array", "items": any_scalar(), "minItems": 1 });
    [] EnvFile: |_| json_schema!({ "type": "object", "additionalProperties": any_scalar() });
    [] SecretName: |_| json_schema!({ "type": "string", "pattern": "^[A-Za-z0-9_]+$" });
    [] OrgEntry: |generator| json_schema!({ "anyOf": [text(), generator.subschema_for::<OrgFile>()] });
    [] ApiUrl: |_| text();
    [] CronLine: |_| text();
    [] Filled: |_| text();
    [] BaseName: |_| text();
    [] CacheFolder: |_| text();
    [] HostEntry: |_| text();
    [] Glob: |_| text();
    [] ReportGlob: |_| text();
    [] HoursText: |_| text();
    [] Name: |_| text();
    [] Pattern: |_| text();
    [] RepoName: |_| text();
    [] TimeOfDay: |_| text();
    [] Zone: |_| text();
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::location::Location;
    use crate::config::{job, load};

    /// Returns `keys`, with every default that the block's `schema` states added if `fill` is set.
    fn block(schema: &Value, fill: bool, mut keys: Value) -> Value {
        for (key, described) in schema["properties"].as_object().unwrap() {
            if let Some(default) = described.get("default").filter(|_| fill) {
                keys.as_object_mut()
                    .unwrap()
                    .entry(key)
                    .or_insert(default.clone());
            }
        }
        keys
    }

    #[test]
    fn each_stated_default_is_the_real_one() {
        let (folder, schema) = (tempfile::tempdir().unwrap(), FileKind::Config.schema());
        let loaded = |fill| {
            let part = |name: &str, keys| block(&schema["definitions"][name], fill, keys);
            let org = json!({
                "name": "a", "tracker": "notion", "sandbox": part("sandbox", json!({})),
                "second_opinion": part("second_opinion", json!({})),
                "checks": [part("check", json!({ "name": "c", "argv": ["x"] }))],
                "guard": part("guard", json!({ "rules": [part("rule", json!({ "name": "r", "immutable": "x" }))] })),
            });
            let config = json!({
                "constellation_root": ".", "state_dir": "state", "orgs": [part("org", org)],
                "task": part("task", json!({})), "limits": part("limits", json!({})),
            });
            let path = folder.path().join("config.yaml");
            std::fs::write(&path, block(&schema, fill, config).to_string()).unwrap();
            let config = load(&Location {
                path,
                identity: None,
            })
            .unwrap();
            // Each kind of job refuses the other's keys.
            let session = json!({ "name": "j", "kind": "claude", "at": "03:00", "prompt": "p" });
            let mut session = block(&FileKind::Job.schema(), fill, session);
            let mut command =
                json!({ "name": "j", "kind": "command", "at": "03:00", "argv": ["x"] });
            if let Some(default) = session.as_object_mut().unwrap().remove("alongside") {
                command["alongside"] = default;
            }
            let mut filing = json!({ "name": "j", "kind": "task", "at": "03:00", "prompt": "p", "workplace": "w" });
            if let Some(default) = session.as_object_mut().unwrap().remove("ready") {
                filing["ready"] = default;
            }
            let jobs = [session, command, filing].map(|keys| {
                let path = folder.path().join("job.yaml");
                std::fs::write(&path, keys.to_string()).unwrap();
                job::load_file(&config, &path).unwrap()
            });
            format!("{config:#?} {jobs:#?}")
        };
        assert_eq!(schema["properties"]["poll_seconds"]["default"], 60);
        assert_eq!(loaded(true), loaded(false));
    }
}
