//! Taking the secrets out of a tool's settings, as pure functions. An address always stays, so that no
//! tool turns to a public registry for want of its own.

use std::sync::LazyLock;

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer};
use regex::{Captures, Regex};
use serde_json::Value;

use crate::model::network::{Destination, Registries};

const MARK: &str = "withheld";
/// A key is that of a secret if one of its words ends so.
const SECRET_ENDINGS: &str = "auth authorization cookie credential credentials header headers ident key keys pass \
    passphrase passwd password pwd secret secrets token user username";
const SECRET_WORDS: [&str; 3] = ["pat", "pw", "servers"];
/// The owner's proxy is for the keeper alone.
const PROXY_WORDS: &str = "proxies proxy httpproxy httpsproxy noproxy proxyhost proxyport";
const SWITCHES: [&str; 6] = ["true", "false", "yes", "no", "0", "1"];
/// No word that people write has so many letters and digits.
const MIN_TOKEN_CHARS: usize = 16;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a constant pattern")
}

/// Digits and a slash after a colon are a port and a path, and any other slash there is a password's.
static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?<scheme>[a-z][a-z0-9+]*://)(?<login>(?:[^\s/"',|]*|[^\s/:"']*:[^\s/"']*)@|[^\s/:@"']*:[0-9]*[^\s/@0-9"',|<][^\s@"']*@(?:[^\s/"']*@)?)?(?<host>[^\s/"',|<]*)(?<path>[^\s"',|<]*)"#,
    )
});
static PAIR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?<lead>(?<key>[\w.-]+)["']?\s*(?:=|:\s)\s*)(?<value>"[^"]*"|'[^']*'|[^\s,&"'{\[]+)"#,
    )
});
static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Za-z0-9]+"));
/// `user:password`, or a UUID.
static BARE_SECRET: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:[^\s:/]+:[^\s/:]*[^\s/:0-9][^\s/:]*|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})$",
    )
});

fn words(key: &str) -> impl Iterator<Item = String> {
    WORD.find_iter(key).map(|word| word.as_str().to_lowercase())
}

pub fn is_secret(key: &str) -> bool {
    words(key).any(|word| {
        SECRET_WORDS.contains(&&*word)
            || SECRET_ENDINGS
                .split(' ')
                .any(|ending| word.ends_with(ending))
    })
}

fn is_a_proxy(key: &str) -> bool {
    words(key)
        .last()
        .is_some_and(|word| super::is_listed(PROXY_WORDS, &word))
}

/// With no user and no password in any address. ssh's user is no secret, and is needed.
pub fn without_logins(text: &str) -> String {
    let strip = |found: &Captures| {
        let login = found.name("login").map_or("", |login| login.as_str());
        let is_kept = found["scheme"].contains("ssh") && !login.contains(':');
        let login = if is_kept { login } else { "" };
        format!(
            "{}{login}{}{}",
            &found["scheme"], &found["host"], &found["path"]
        )
    };
    ADDRESS.replace_all(text, strip).into_owned()
}

fn without_tokens(text: &str) -> String {
    let hide = |found: &Captures| {
        let word = &found[0];
        let is_mixed = word.contains(char::is_numeric) && word.contains(char::is_alphabetic);
        let is_a_token = is_mixed && word.len() >= MIN_TOKEN_CHARS;
        if is_a_token { MARK } else { word }.to_owned()
    };
    WORD.replace_all(text, hide).into_owned()
}

/// For a value that may have pairs and addresses within it.
fn clean_value(value: &str) -> String {
    let hide = |found: &Captures| {
        let value = &found["value"];
        if !is_secret(&found["key"]) || value.contains("://") || SWITCHES.contains(&value) {
            return format!("{}{}", &found["lead"], clean_value(value));
        }
        let quote = value
            .get(..1)
            .filter(|quote| ["\"", "'"].contains(quote))
            .unwrap_or_default();
        format!("{}{quote}{quote}", &found["lead"])
    };
    let value = without_logins(value);
    let value = PAIR.replace_all(&value, hide);
    // A path in a store such as Nix's has a hash in it.
    if value
        .trim_start_matches([' ', '=', '"', '\''])
        .starts_with('/')
    {
        return value.into_owned();
    }
    without_tokens(&value)
}

/// `None` if it is to be left out.
pub fn clean_setting(key: &str, value: &str) -> Option<String> {
    let bare = value.trim_matches([' ', '\t', '=', ':', '"', '\'']);
    let is_harmless = bare.contains("://") || SWITCHES.contains(&bare);
    let is_withheld =
        is_a_proxy(key) || (is_secret(key) && !is_harmless) || BARE_SECRET.is_match(bare);
    (!is_withheld).then(|| clean_value(value))
}

/// It takes XML, JSON, and any format that has one setting a line, such as INI, TOML and YAML. A file
/// that is damaged stays damaged, so its tool refuses it inside too.
pub fn clean_file(text: &str) -> String {
    let cleaned = match text.trim_start().chars().next() {
        Some('<') => clean_xml(text),
        Some('{') => serde_json::from_str(text).ok().map(clean_json),
        _ => Some(clean_lines(text)),
    };
    cleaned.unwrap_or_else(|| {
        "agent-worker could not read this file; mend it, or add it to `sandbox.read`".to_owned()
    })
}

fn clean_lines(text: &str) -> String {
    let mut cleaned = String::new();
    let mut is_section_secret = false;
    // The indentation of a secret's key, while the lines are below that.
    let mut secret_depth = None;
    for line in text.lines() {
        let content = line.trim_start();
        let depth = line.len() - content.len();
        // A comment may be an old token.
        if content.is_empty() || content.starts_with(['#', ';']) || content.starts_with("// ") {
            continue;
        }
        if content.starts_with('[') && depth == 0 {
            is_section_secret = is_secret(content) || content.starts_with("[env");
            cleaned += &format!("{}\n", without_logins(line));
            continue;
        }
        let key_start = line.len() - content.trim_start_matches(['-', ' ']).len();
        let key_length = line[key_start..].find(['=', ' ', '\t', '(']);
        let (key, value) =
            line.split_at(key_length.map_or(line.len(), |length| key_start + length));

        secret_depth = secret_depth.filter(|secret_depth| depth > *secret_depth);
        secret_depth = secret_depth.or(is_secret(key).then_some(depth));
        let opens_a_block =
            !value.contains(char::is_alphanumeric) && (key.ends_with(':') || !value.is_empty());
        let is_structure = opens_a_block || !line.contains(char::is_alphanumeric);
        let is_harmless = is_structure
            || line.contains("://")
            || SWITCHES.contains(&value.trim_matches([' ', '=']));
        if (is_section_secret || secret_depth.is_some()) && !is_harmless {
            continue;
        }
        // A line with no value may be an item of a list.
        let key = if value.is_empty() {
            clean_value(key)
        } else {
            without_logins(key)
        };
        if is_structure {
            cleaned += &format!("{key}{value}\n");
        } else if let Some(value) = clean_setting(&key, value) {
            cleaned += &format!("{key}{value}\n");
        }
    }
    cleaned
}

/// Without the keys, at any depth, that are `unwanted`.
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
    remove_keys(&mut json, &|key| is_secret(key) || is_a_proxy(key));
    without_tokens(&without_logins(&format!("{json:#}")))
}

/// NuGet names a setting in the attribute `key`.
fn is_withheld(element: &BytesStart<'_>) -> bool {
    let key = element.try_get_attribute("key").ok().flatten();
    let mut names = key
        .iter()
        .map(|key| &*key.value)
        .chain([element.name().into_inner()]);
    names.any(|name| is_secret(name) || is_a_proxy(name))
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
            event => writer.write_event(event).ok()?,
        }
    }
    let kept = String::from_utf8(writer.into_inner()).ok()?;
    Some(without_tokens(&without_logins(&kept)))
}

/// Adds the hosts that some settings name. They are `is_whole` if the child gets their secrets too.
pub fn note_registries(text: &str, is_whole: bool, registries: &mut Registries) {
    let mut is_a_further_index = false;
    for line in text
        .lines()
        .filter(|line| !line.trim_start().starts_with(['#', ';']))
    {
        // pip's list of them may go on in indented lines.
        let goes_on = is_a_further_index && line.starts_with([' ', '\t']);
        is_a_further_index = goes_on || line.to_lowercase().contains("extra");
        for found in ADDRESS.find_iter(line) {
            let address = without_logins(found.as_str());
            let url = url::Url::parse(address.trim_start_matches("sparse+"));
            let Some(destination) = url.ok().as_ref().and_then(Destination::of_url) else {
                continue;
            };
            let lacks_its_secret = !is_whole && without_tokens(&address) != found.as_str();
            registries.add(&destination, is_a_further_index && lacks_its_secret);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_format_loses_its_secrets_and_keeps_its_registries() {
        for (settings, expected) in [
            (
                "@auth0:registry=https://npm.test/\n//npm.test/:_authToken=S\n; _auth=S\nhttps-proxy=http://p:1",
                "@auth0:registry=https://npm.test/\n",
            ),
            (
                "[global]\nuser = true\npassword:S\nextra-index-url =\n  https://me:S/@x@a.test/simple\n  https://b.test:8/@c",
                "[global]\nuser = true\nextra-index-url =\n  https://a.test/simple\n  https://b.test:8/@c\n",
            ),
            (
                "npmScopes:\n  my-auth:\n    npmRegistryServer: \"https://a.test\"\n    npmAuthIdent: S\npassword: |\n  S\nx: 1",
                "npmScopes:\n  my-auth:\n    npmRegistryServer: \"https://a.test\"\npassword: |\nx: 1\n",
            ),
            (
                "[pypi-token]\nown = \"S\"\n[env]\nA = \"S\"\n[install]\nregistry = { url = \"https://a.test\", token = \"S\" }",
                "[pypi-token]\n[env]\n[install]\nregistry = { url = \"https://a.test\", token = \"\" }\n",
            ),
            (
                "BUNDLE_GEMS__TEST: \"me:S\"\njvmargs=-Xmx2g -Ddb.password=S\nchannel: https://a.test/t/S0123456789abcdef/x",
                "jvmargs=-Xmx2g -Ddb.password=\nchannel: https://a.test/t/withheld/x\n",
            ),
            (
                "maven {\n  credentials {\n    password 'S'\n  }\n}",
                "maven {\n  credentials {\n  }\n}\n",
            ),
            (
                "<a><servers><b>S</b></servers><!--S--><add key=\"ClearTextPassword\" value=\"S\"/><url>http://me:S@a.test</url></a>",
                "<a><url>http://a.test</url></a>",
            ),
            (
                r#"{"a":[{"github-oauth":{"b":"S"}}]}"#,
                "{\n  \"a\": [\n    {}\n  ]\n}",
            ),
        ] {
            assert_eq!(clean_file(settings), expected);
        }
    }

    #[test]
    fn plain_settings_stay_as_they_are() {
        for settings in [
            "default_toolchain = \"stable-x86_64-unknown-linux-gnu\"\n",
            "[source.crates-io]\nreplace-with = \"proxy\"\n[build]\nrustflags = [\n  \"-C\", \"target-cpu=native\",\n]\n",
            "GOPROXY=https://a.test,direct\nGOFLAGS=-mod=readonly\n",
            "nodejs 20.1.0\n",
            "3.12.1\n",
            "only-binary = :all:\ntrusted-host = a.test:8080\nexclude-newer = \"2026-01-01T00:00:00Z\"\n",
            "linker = \"/nix/store/0123456789abcdef0123456789abcdef-cc/bin/cc\"\nurl = \"ssh://git@a.test/x\"\n",
        ] {
            assert_eq!(clean_file(settings), settings);
        }
    }

    #[test]
    fn a_damaged_file_shows_nothing() {
        for settings in ["<a><password>S</a>", "{\"token\": \"S\""] {
            assert!(clean_file(settings).starts_with("agent-worker could not"));
        }
    }
}
