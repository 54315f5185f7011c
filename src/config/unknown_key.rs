//! What a person who wrote an unknown key most likely meant.

use serde_json::Value;

use super::schema::FileKind;

/// What other schedulers and tools call a key, and what it is called here.
const SYNONYMS: [(&str, &str); 23] = [
    ("schedule", "cron"),
    ("crontab", "cron"),
    ("when", "at"),
    ("time", "at"),
    ("interval", "every_minutes"),
    ("command", "argv"),
    ("cmd", "argv"),
    ("run", "argv"),
    ("exec", "argv"),
    ("script", "argv"),
    ("args", "argv"),
    ("type", "kind"),
    ("dir", "cwd"),
    ("directory", "cwd"),
    ("workdir", "cwd"),
    ("working_directory", "cwd"),
    ("body", "prompt"),
    ("text", "prompt"),
    ("tools", "allowed_tools"),
    ("budget", "max_budget_usd"),
    ("root", "constellation_root"),
    ("tz", "timezone"),
    ("org", "orgs"),
];

/// The blocks that are searched for a misplaced key: each one's name in the schema, and how a message describes it. If
/// several have the key, the first wins.
const PLACES: [(&str, &str); 9] = [
    ("config", "at the top level of the config"),
    ("limits", "under `limits`, at the top level of the config"),
    ("task", "under `task`"),
    ("org", "in an entry of `orgs`"),
    ("guard", "under an org's `guard`"),
    ("pull_requests", "under an org's `pull_requests`"),
    ("job", "in a job file"),
    ("rule", "in an entry of a guard's `rules`"),
    ("channel", "in an entry of `notify`"),
];

/// A hint for the unknown `key`. `known` lists the valid keys of the block that it is in.
pub fn advice(key: &str, known: &[&str]) -> Option<String> {
    let key = key.to_lowercase().replace('-', "_");
    if !known.contains(&key.as_str()) {
        let is_meant = |(theirs, ours): &&(&str, &str)| *theirs == key && known.contains(ours);
        if let Some((_, ours)) = SYNONYMS.iter().find(is_meant) {
            return Some(format!("here it is called `{ours}`"));
        }
        if let Some(place) = place_of(&key, known) {
            return Some(format!("it belongs {place}"));
        }
    }
    let likeness = |other: &&&str| strsim::jaro_winkler(&key, other);
    let nearest = known
        .iter()
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))?;
    Some(format!("the nearest known key is `{nearest}`"))
}

fn place_of(key: &str, known: &[&str]) -> Option<&'static str> {
    let config = FileKind::Config.schema();
    let mut blocks = config["definitions"].as_object()?.clone();
    blocks.insert("config".to_owned(), config);
    blocks.insert("job".to_owned(), FileKind::Job.schema());
    let has = |block: &Value, key: &str| block["properties"].get(key).is_some();

    // Give up if `known` matches no block, as for the keys of Notion's `_schema.md`, which also get here.
    blocks
        .values()
        .find(|block| known.iter().all(|key| has(block, key)))?;
    let mut places = PLACES.into_iter();
    let (_, place) =
        places.find(|(name, _)| blocks.get(*name).is_some_and(|block| has(block, key)))?;
    Some(place)
}
