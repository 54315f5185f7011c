//! Pure functions that remove the secrets from a tool's settings. A registry's address is always kept, so that no tool
//! falls back to a public registry.

use std::sync::LazyLock;

use quick_xml::events::{BytesStart, BytesText, Event};
use quick_xml::{Reader, Writer};
use regex::{Captures, Regex};
use serde_json::Value;

use super::is_listed;
use crate::model::text::pattern;

const MARK: &str = "withheld";
/// Replaces the text of a file that cannot be cleaned, so that only the tool that reads the file fails.
pub const UNREADABLE: &str =
    "agent-worker could not read this file; fix it, or add it to `sandbox.read`";
/// A key names a secret if it contains one of these words.
const SECRET_WORDS: &str = "auth auths authorization bearer cookie header headers ident key keys login oauth pass \
    pat pw pwd servers";
/// A key also names a secret if one of its words has one of these endings.
const SECRET_ENDINGS: &str = "apikey apikeys credential credentials passphrase passwd password secret secrets token username";
const SWITCHES: &str = "true false yes no 0 1";
/// The minimum length of a token. Ordinary words are shorter.
const MIN_TOKEN_CHARS: usize = 16;

/// Matches a URL. After a colon, digits and a slash are a port and a path. Any other slash there is part of a password.
pub(super) static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) (?<scheme> [a-z][a-z0-9+]*:// )
        (?<login> [^\s/"',|]*@ | [^\s/:"']*:[^\s/"']*@ | [^\s/:@"']*:[0-9]*[^\s/@0-9"',|<][^\s@"']*@(?:[^\s/"']*@)? )?
        (?<rest> [^\s"',|<]* )"#,
    )
});
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) (?<lead> (?<key>[\w.-]+) (?: ["']?\s*(?:=|:\s)\s* ) ) (?<value> "[^"]*" | '[^']*' | [^\s,&"'{\[<]+ )
        | (?<call> (?<name>\w+)[\ (] ) (?<argument> "[^"]*" | '[^']*' )"#,
    )
});
/// Matches a word, or one part of a name such as `camelCase2`.
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z]?[a-z]+|[A-Z]+"));
/// A host, conda's token in a path, or a run of letters and digits.
static PIECE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?<host>://[^\s/"'<]*)|(?<conda>/t/[\w-]{12,})|[A-Za-z0-9]+"#));
static UUID: LazyLock<Regex> =
    LazyLock::new(|| pattern("^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$"));
/// Matches the keys and variables that set the owner's proxy, which only the keeper may use.
static PROXY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:(?i:(?:npm_config_)?(?:no|https?)?[-_]?prox(?:y|ies)|.*\.proxy(?:host|port)):?|[A-Z_]+_PROXY)$",
    )
});

pub fn is_secret(key: &str) -> bool {
    let words: Vec<String> = WORD
        .find_iter(key)
        .map(|word| word.as_str().to_lowercase())
        .collect();
    let is_telling = |word: &String| {
        is_listed(SECRET_WORDS, word)
            || SECRET_ENDINGS
                .split(' ')
                .any(|ending| word.ends_with(ending))
    };
    // Bundler keeps a password under the name of its host.
    let is_a_hosts =
        key.starts_with("BUNDLE_") && key.contains("__") && !key.starts_with("BUNDLE_BUILD__");
    is_a_hosts || words.iter().any(is_telling) || words.last().is_some_and(|word| word == "user")
}

fn unquoted(value: &str) -> &str {
    value.trim_matches([' ', '\t', '=', ':', '"', '\'', ','])
}

/// Whether a value may stay even under a secret's key.
fn is_harmless(value: &str) -> bool {
    let value = unquoted(value);
    is_listed(SWITCHES, value)
        || ADDRESS
            .find(value)
            .is_some_and(|address| address.start() == 0)
}

/// Removes the user and password from every URL. An ssh user with no password stays: it is needed, and is not secret.
pub fn without_logins(text: &str) -> String {
    let strip = |found: &Captures| {
        let login = found.name("login").map_or("", |login| login.as_str());
        let is_kept = found["scheme"].contains("ssh") && !login.contains(':');
        let login = if is_kept { login } else { "" };
        format!("{}{login}{}", &found["scheme"], &found["rest"])
    };
    ADDRESS.replace_all(text, strip).into_owned()
}

/// Tells a token from a name. A name may contain a year, or one capital per word. A token has more digits or capitals.
fn is_a_token(word: &str) -> bool {
    let count = |is_of_the_kind: fn(&u8) -> bool| word.bytes().filter(is_of_the_kind).count();
    let runs_of_digits = word
        .split(char::is_alphabetic)
        .filter(|run| !run.is_empty())
        .count();
    let (capitals, small) = (count(u8::is_ascii_uppercase), count(u8::is_ascii_lowercase));
    let has_many_digits = runs_of_digits > 1 || count(u8::is_ascii_digit) >= 8;
    word.len() >= MIN_TOKEN_CHARS && (has_many_digits || capitals.min(small) >= 6)
}

fn without_tokens(text: &str) -> String {
    let hide = |found: &Captures| match (found.name("host"), found.name("conda")) {
        (None, Some(_)) => format!("/t/{MARK}"),
        (None, None) if is_a_token(&found[0]) => MARK.to_owned(),
        _ => found[0].to_owned(),
    };
    PIECE.replace_all(text, hide).into_owned()
}

/// Removes the secrets from a value, which may itself contain URLs and `key=value` pairs.
pub(super) fn clean_value(value: &str) -> String {
    let hide = |found: &Captures| {
        let part = |one, other| {
            found
                .name(one)
                .or(found.name(other))
                .map_or("", |part| part.as_str())
        };
        let (lead, value) = (part("lead", "call"), part("value", "argument"));
        if !is_secret(part("key", "name")) || is_harmless(value) {
            return format!("{lead}{}", clean_value(value));
        }
        let quote = value.get(..1).filter(|quote| ["\"", "'"].contains(quote));
        format!("{lead}{}", quote.unwrap_or_default().repeat(2))
    };
    let value = without_logins(value);
    let value = PAIR.replace_all(&value, hide);
    // A path in a store such as Nix's has a hash in it.
    if unquoted(&value).starts_with('/') {
        return value.into_owned();
    }
    without_tokens(&value)
}

/// The value without its secrets, or `None` if the whole setting must be dropped.
pub fn clean_setting(key: &str, value: &str) -> Option<String> {
    let is_a_secret = (is_secret(key) && !is_harmless(value)) || UUID.is_match(unquoted(value));
    (!is_a_secret && !PROXY.is_match(key.trim())).then(|| clean_value(value))
}

/// Removes the secrets from XML, JSON, or any format with one setting per line, such as INI, TOML and YAML.
pub fn clean_file(text: &str) -> String {
    let start = text.trim_start();
    let is_json = start
        .strip_prefix('{')
        .is_some_and(|rest| rest.trim_start().starts_with(['"', '}']));
    let cleaned = if start.starts_with('<') {
        clean_xml(text)
    } else if is_json {
        serde_json::from_str(text).ok().map(clean_json)
    } else {
        Some(clean_lines(text))
    };
    cleaned.unwrap_or_else(|| UNREADABLE.to_owned())
}

fn clean_lines(text: &str) -> String {
    let mut cleaned = String::new();
    let mut is_section_secret = false;
    // The indentation of the secret key that the current line is nested under, if any.
    let mut secret_depth = None;
    let mut lines = text.lines();
    while let Some(line) = lines.next() {
        let content = line.trim_start();
        let depth = line.len() - content.len();
        // Drop comments, which may contain an old token.
        if content.is_empty() || content.starts_with(['#', ';']) || content.starts_with("// ") {
            continue;
        }
        if content.starts_with('[') && depth == 0 {
            let names_a_secret = |name: &str| is_secret(name) && !name.starts_with(['"', '@']);
            is_section_secret = content[1..].split('.').next().is_some_and(names_a_secret);
            cleaned += &format!("{}\n", without_logins(line));
            continue;
        }
        let key_start = line.len() - content.trim_start_matches(['-', ' ']).len();
        let key_length = line[key_start..].find(['=', ' ', '\t', '(']);
        let (key, value) =
            line.split_at(key_length.map_or(line.len(), |length| key_start + length));

        secret_depth = secret_depth.filter(|secret_depth| depth > *secret_depth);
        secret_depth = secret_depth.or(is_secret(key).then_some(depth));
        let opens_a_block = line.trim_end().ends_with(" {")
            || ["[", "|", "|-", ">", ">-"].contains(&unquoted(value))
            || (key.ends_with(':') && value.trim().is_empty());
        let is_structure = opens_a_block || !line.contains(char::is_alphanumeric);
        let is_an_address =
            is_harmless(value) || is_harmless(key) || value.contains("{ ") && value.contains("://");
        if (is_section_secret || secret_depth.is_some()) && !is_structure && !is_an_address {
            skip_continuation(line, &mut lines);
            continue;
        }
        // A line with no value may be an item of a list.
        let key = if value.is_empty() {
            clean_value(key)
        } else {
            without_logins(key)
        };
        if is_structure || is_an_address && is_secret(&key) {
            cleaned += &format!("{key}{}\n", clean_value(value));
        } else if let Some(value) = clean_setting(&key, value) {
            cleaned += &format!("{key}{value}\n");
        }
    }
    cleaned
}

/// Skips the continuation lines of the value that starts on line `first`.
fn skip_continuation<'a>(first: &'a str, lines: &mut impl Iterator<Item = &'a str>) {
    if let Some(quotes) = ["\"\"\"", "'''"]
        .into_iter()
        .find(|quotes| first.matches(quotes).count() == 1)
    {
        lines.find(|line| line.contains(quotes));
    } else if first.ends_with('\\') {
        lines.find(|line| !line.ends_with('\\'));
    }
}

/// Removes the `unwanted` keys at any depth.
pub fn remove_keys(json: &mut Value, unwanted: &dyn Fn(&str) -> bool) {
    match json {
        Value::Object(object) => {
            object.retain(|key, _| !unwanted(key));
            object
                .values_mut()
                .for_each(|value| remove_keys(value, unwanted));
        }
        Value::Array(items) => items
            .iter_mut()
            .for_each(|item| remove_keys(item, unwanted)),
        _ => {}
    }
}

fn clean_json(mut json: Value) -> String {
    remove_keys(&mut json, &|key| is_secret(key) || PROXY.is_match(key));
    let lines: Vec<String> = format!("{json:#}").lines().map(clean_value).collect();
    lines.join("\n")
}

/// Whether to drop `element`. NuGet puts the name of a setting, or of a registry, in the attribute `key`.
fn is_withheld(element: &BytesStart<'_>) -> bool {
    let attribute = |name| {
        element
            .try_get_attribute(name)
            .ok()
            .flatten()
            .map(|found| found.value.into_owned())
    };
    let key = attribute("key").unwrap_or(element.name().into_inner().to_owned());
    clean_setting(&key, &attribute("value").unwrap_or_default()).is_none()
}

fn clean_xml(text: &str) -> Option<String> {
    let mut reader = Reader::from_str(text);
    let mut writer = Writer::new(Vec::new());
    loop {
        match reader.read_event().ok()? {
            Event::Eof => break,
            Event::Start(element) if is_withheld(&element) => {
                _ = reader.read_to_end(element.name()).ok()?
            }
            Event::Empty(element) if is_withheld(&element) => {}
            Event::Comment(_) => {}
            Event::Text(text) => {
                let cleaned = BytesText::from_escaped(clean_value(&text));
                writer.write_event(Event::Text(cleaned)).ok()?
            }
            event => writer.write_event(event).ok()?,
        }
    }
    let kept = String::from_utf8(writer.into_inner()).ok()?;
    Some(without_tokens(&without_logins(&kept)))
}

#[cfg(test)]
mod tests;
