//! The reference text and the schemas are what the binary says, and the examples fit them.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::support::*;

const GENERATED: &str =
    "<!-- Generated from the code by `TEST_UPDATE=1 scripts/test.sh reference`. -->";

/// Any other stands over a list of commands.
const OTHER_HEADINGS: [&str; 5] = [
    "Arguments",
    "Options",
    "Global options",
    "Example",
    "Examples",
];

/// The command and all below it, each with the paragraphs of its help.
fn helps(world: &World, name: &str) -> Vec<(String, Vec<String>)> {
    let help = world.run(&format!("{name} -h")).ok().stdout;
    let paragraphs: Vec<String> = help.trim().split("\n\n").map(str::to_owned).collect();
    let listed = paragraphs
        .iter()
        .filter_map(|paragraph| paragraph.split_once(":\n"))
        .filter(|(heading, _)| !OTHER_HEADINGS.contains(heading) && !heading.contains('\n'))
        .map(|(_, commands)| commands)
        .flat_map(str::lines);
    let below = listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|word| *word != "help");
    let below: Vec<_> = below
        .flat_map(|word| helps(world, format!("{name} {word}").trim()))
        .collect();
    [(name.to_owned(), paragraphs)]
        .into_iter()
        .chain(below)
        .collect()
}

/// A command's usage, with its flags in place of `[OPTIONS]`.
fn synopsis(paragraphs: &[String]) -> String {
    let section = |heading| {
        let mut found = paragraphs.iter();
        found.find_map(|part| part.strip_prefix(heading))
    };
    let flag = regex::Regex::new(r"(?m)^ +(?:-\w, )?(--[\w-]+(?: \[?<\S+)?)").unwrap();
    let flags = flag.captures_iter(section("Options:").unwrap_or_default());
    let flags: String = flags
        .filter(|found| &found[1] != "--help")
        .map(|found| format!(" [{}]", &found[1]))
        .collect();
    let usage = section("Usage: agent-worker ").unwrap();
    usage.replace(" [OPTIONS]", "") + &flags
}

#[test]
fn the_page_of_commands_is_the_binarys_help() {
    let mut world = World::empty();
    world.set("COLUMNS", "200");
    let mut page = format!(
        "# Commands\n\n{GENERATED}\n\n\
         `agent-worker COMMAND -h` and the man pages explain each flag. Every command takes `--config FILE` and `--identity NAME`.\n"
    );
    for (name, paragraphs) in helps(&world, "") {
        let has_commands = paragraphs.iter().any(|part| part.starts_with("Commands:"));
        if !name.is_empty() && !has_commands {
            page += &format!("\n`{}`\\\n{}.\n", synopsis(&paragraphs), paragraphs[0]);
        }
    }
    assert_file_is("docs/commands.md", &page);
}

/// What may be written for a key, in a word or two.
fn value_of(schema: &Value) -> String {
    let all = |key: &str| {
        schema[key]
            .as_array()
            .into_iter()
            .flatten()
            .chain(Some(&schema[key]).filter(|one| one.is_string()))
    };
    let mut words: Vec<String> = all("anyOf").chain(all("allOf")).map(value_of).collect();
    words.extend(
        all("$ref")
            .filter_map(|path| text(path).rsplit('/').next())
            .map(|name| format!("[{name}](#{name})")),
    );
    words.extend(
        all("enum")
            .filter_map(Value::as_str)
            .map(|word| format!("`{word}`")),
    );
    if words.is_empty() {
        words.extend(all("type").take(1).map(|kind| match text(kind) {
            "array" => format!("list of {}", value_of(&schema["items"])),
            "string" => "text".to_owned(),
            "object" => "map".to_owned(),
            other => other.replace("null", ""),
        }));
    }
    words.retain(|word| !word.is_empty());
    words.join(", ")
}

fn section(name: &str, block: &Value) -> String {
    let about = |schema: &Value| {
        schema["description"]
            .as_str()
            .expect("a key lacks its doc comment")
            .replace('\n', " ")
    };
    let row = |(key, schema): (&String, &Value)| {
        let is_required = block["required"]
            .as_array()
            .is_some_and(|keys| keys.contains(&json!(key)));
        let default = schema
            .get("default")
            .map(|value| format!("`{}`", value.to_string().trim_matches('"')));
        let default = if is_required {
            "required".to_owned()
        } else {
            default.unwrap_or_default()
        };
        format!(
            "| `{key}` | {} | {default} | {} |\n",
            value_of(schema),
            about(schema)
        )
    };
    let rows: String = block["properties"]
        .as_object()
        .unwrap()
        .iter()
        .map(row)
        .collect();
    format!(
        "\n## {name}\n\n{}\n\n| Key | Value | Default | Meaning |\n|---|---|---|---|\n{rows}",
        about(block)
    )
}

#[test]
fn the_schemas_and_the_page_of_keys_are_the_binarys() {
    let world = World::empty();
    let [config, job] = ["config", "job"].map(|kind| {
        let printed = world.run(&format!("schema {kind}")).ok();
        assert_file_is(&format!("{kind}.schema.json"), &printed.stdout);
        printed.json()
    });
    let blocks = config["definitions"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, block)| (name.as_str(), block));
    let sections = [("config", &config)]
        .into_iter()
        .chain(blocks)
        .chain([("job", &job)]);
    let sections: Vec<_> = sections.collect();
    let page: String = sections
        .iter()
        .map(|(name, block)| section(name, block))
        .collect();
    assert_file_is("docs/keys.md", &format!("# Keys\n\n{GENERATED}\n{page}"));

    let example = include_str!("../../config.example.yaml");
    for (_, block) in sections.iter().filter(|(name, _)| *name != "job") {
        block["properties"]
            .as_object()
            .unwrap()
            .keys()
            .for_each(|key| assert_has(example, &format!("{key}:")));
    }
}

#[test]
fn completions_and_man_pages_have_the_commands_and_no_hidden_one() {
    let world = World::empty();
    world.run("man pages").ok();
    let pages = files_in(&world.path("pages"))
        .into_iter()
        .map(|page| world.read(page))
        .collect();
    for said in ["bash", "zsh", "Fish"]
        .map(|shell| world.run(&format!("completions {shell}")).ok().stdout)
        .into_iter()
        .chain([pages])
    {
        ["abandon", "workplace", "identity"]
            .iter()
            .for_each(|word| assert_has(&said, word));
        assert_lacks(&said, "__keeper");
    }
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    let mut pages = files_in(&Path::new(PROJECT).join("docs"));
    pages.extend(
        [
            "README.md",
            "CHANGELOG.md",
            "CONTRACTS.md",
            "CONTRIBUTING.md",
        ]
        .map(|name| Path::new(PROJECT).join(name)),
    );
    let link = regex::Regex::new(r"\]\(([^)#:]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |line: &str| {
        line.trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(['`', ',', ':'], "")
            .replace(' ', "-")
    };
    for page in pages
        .iter()
        .filter(|page| page.extension().is_some_and(|kind| kind == "md"))
    {
        for found in link.captures_iter(&fs::read_to_string(page).unwrap()) {
            let target = if found[1].is_empty() {
                page.clone()
            } else {
                page.with_file_name(&found[1])
            };
            let has_heading = |wanted: regex::Match<'_>| {
                fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(
                target.exists() && found.get(2).is_none_or(has_heading),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}

mod needs_node {
    use super::*;

    #[test]
    #[ignore = "needs Ajv: run scripts/test.sh"]
    fn each_example_points_an_editor_to_a_schema_that_takes_it_and_no_misspelling() {
        let world = World::empty();
        world.run("init").ok();
        let copied = ".config/agent-worker/jobs/copied.yaml";
        world.write(
            copied,
            include_str!("../../jobs.example/50-weekly-review.yaml"),
        );
        let mut examples = files_in(&Path::new(PROJECT).join("jobs.example"));
        examples.extend([
            PathBuf::from(PROJECT).join("config.example.yaml"),
            world.path(CONFIG),
            world.path(copied),
        ]);
        for path in examples {
            let written = fs::read_to_string(&path).unwrap();
            let schema = written
                .lines()
                .next()
                .unwrap()
                .strip_prefix("# yaml-language-server: $schema=")
                .unwrap();
            let good: Value = serde_saphyr::from_str(&written).unwrap();
            let mut bad = good.clone();
            bad["timezome"] = json!("UTC");
            world.write("values.json", json!([good, bad]).to_string());
            let mut node = world.node("validate.mjs");
            node.arg(path.with_file_name(schema)).arg("values.json");
            assert_eq!(
                run(&mut node).ok().stdout,
                "valid\ndata must NOT have additional properties\n",
                "{}",
                path.display()
            );
        }
    }
}
