//! A stand-in for Notion's API on loopback, as awkward as the service: queries lag, pages are
//! short, a status filter matches a group's name, and the limits count UTF-16 units.

mod markdown;
mod routes;
pub mod workspace;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use serde_json::{Map, Value, json};

use self::workspace::{Workspace, accept_blocks, plain};
use super::faults::{Fault, LAG, QUICK_API, Server};
use super::{World, text};

pub const TOKEN: &str = "made-up-notion-token";

#[derive(Clone)]
pub struct Notion {
    pub url: String,
    /// The page under which the databases are.
    pub home: String,
    server: Arc<Mutex<Server<Workspace>>>,
}

pub fn pieces(content: &str) -> Value {
    json!([{ "text": { "content": content } }])
}

/// What a test sets up has been there for a while.
fn long_ago() -> Instant {
    Instant::now() - LAG
}

impl Notion {
    pub fn empty(token: &str) -> Self {
        let mut workspace = Workspace {
            token: token.into(),
            query_limit: 10_000,
            short_page: 3,
            ..Workspace::default()
        };
        let home = workspace.add_page("", Map::new(), long_ago());
        let (url, server) = Server::start(workspace);
        Self { url, home, server }
    }

    /// A team's databases, with the project `API`, which leads to the repo `api`.
    pub fn team(token: &str) -> Self {
        let notion = Self::empty(token);
        let options = |names: &[&str]| {
            names
                .iter()
                .map(|name| json!({ "name": name }))
                .collect::<Vec<_>>()
        };
        let group = |name: &str, members: &[&str]| json!({ "name": name, "option_ids": members.iter().map(|name| format!("id of \"{name}\"")).collect::<Vec<_>>() });
        let relation =
            |title: &str| json!({ "relation": { "data_source_id": notion.source(title) } });
        notion.database("Solutions", json!({ "Repos": { "rich_text": {} } }));
        notion.database("Projects", json!({ "Solution": relation("Solutions") }));
        let status = json!({
            "options": options(&["Not started", "Ready", "Blocked", "In progress", "Review", "Done", "Cancelled"]),
            "groups": [
                group("Ready", &["Not started", "Ready", "Blocked"]),
                group("In progress", &["In progress", "Review"]),
                group("Complete", &["Done", "Cancelled"]),
            ],
        });
        notion.database(
            "Tasks",
            json!({ "Status": { "status": status }, "Project": relation("Projects"), "Priority": { "number": {} } }),
        );
        notion.column("Tasks", "Blocked by", relation("Tasks"));
        notion.column("Tasks", "Builds on", relation("Tasks"));
        let status = json!({ "select": { "options": options(&["Draft", "Final"]) } });
        notion.database(
            "Log",
            json!({ "Session": { "rich_text": {} }, "Status": status, "Task": relation("Tasks") }),
        );
        notion.project("API", json!({ "rich_text": pieces("api") }));
        notion
    }

    pub fn server(&self) -> MutexGuard<'_, Server<Workspace>> {
        self.server.lock().unwrap()
    }

    pub fn fail(&self, request: &str, fault: Fault) {
        self.server().planned.push((request.into(), fault));
    }

    fn database(&self, title: &str, mut columns: Value) {
        columns["What it is"] = json!({ "title": {} });
        let body = json!({ "parent": { "page_id": self.home }, "title": pieces(title), "initial_data_source": { "properties": columns } });
        self.server().service.create_database(&body).unwrap();
    }

    pub fn column(&self, source: &str, name: &str, described: Value) {
        Workspace::add_column(self.server().service.titled(source), name, &described);
    }

    pub fn source(&self, title: &str) -> String {
        self.server().service.titled(title).id.clone()
    }

    /// A database's link, as people copy it.
    pub fn link(&self, title: &str) -> String {
        let id = self
            .server()
            .service
            .titled(title)
            .database
            .replace('-', "");
        format!(
            "https://www.notion.so/acme/{title}-{id}?v={}&pvs=4",
            uuid::Uuid::new_v4().simple()
        )
    }

    pub fn row(&self, source: &str, title: &str, mut values: Value) -> String {
        let workspace = &mut self.server().service;
        let source = workspace.titled(source);
        values[source
            .columns
            .iter()
            .find(|(_, column)| column["type"] == "title")
            .unwrap()
            .0] = json!({ "title": pieces(title) });
        let id = source.id.clone();
        let values = workspace.accept(&id, &values).unwrap();
        workspace.add_page(&id, values, long_ago())
    }

    pub fn project(&self, title: &str, repos: Value) -> String {
        let solution = self.row("Solutions", title, json!({ "Repos": repos }));
        self.row(
            "Projects",
            title,
            json!({ "Solution": { "relation": [{ "id": solution }] } }),
        )
    }

    /// A Ready task of the newest project.
    pub fn ready(&self, title: &str, body: &str) -> String {
        let project = self.rows("Projects").pop().unwrap()["id"].clone();
        let id = self.row(
            "Tasks",
            title,
            json!({ "Project": { "relation": [{ "id": project }] } }),
        );
        self.set_status(&id, "Ready");
        self.set_body(&id, body);
        id
    }

    pub fn set_body(&self, id: &str, body: &str) {
        let blocks =
            accept_blocks(&json!([{ "paragraph": { "rich_text": pieces(body) } }])).unwrap();
        self.edit(id, |page| {
            (page.blocks, page.edited) = (blocks, workspace::this_minute())
        });
    }

    pub fn edit(&self, id: &str, change: impl FnOnce(&mut workspace::Page)) {
        change(self.server().service.page_mut(id).unwrap());
    }

    pub fn set(&self, id: &str, column: &str, value: Value) {
        self.edit(id, |page| {
            page.versions
                .iter_mut()
                .for_each(|(_, values)| _ = values.insert(column.into(), value.clone()))
        });
    }

    pub fn set_status(&self, id: &str, name: &str) {
        self.set(id, "Status", json!({ "name": name }));
    }

    pub fn status(&self, id: &str) -> String {
        let page = self.server().service.fresh(id).unwrap();
        let value = &page["properties"]["Status"];
        text(&value[text(&value["type"])]["name"]).to_owned()
    }

    pub fn rows(&self, source: &str) -> Vec<Value> {
        let (id, workspace) = (self.source(source), &self.server().service);
        workspace
            .pages
            .iter()
            .filter(|page| page.source == id)
            .map(|page| workspace.fresh(&page.id).unwrap())
            .collect()
    }

    /// A page's text, with nothing between its blocks.
    pub fn text_of(&self, page: &Value) -> String {
        let workspace = &self.server().service;
        workspace
            .page(text(&page["id"]))
            .unwrap()
            .blocks
            .iter()
            .map(|block| plain(&block["paragraph"]["rich_text"]))
            .collect()
    }

    /// Writes an org's `_schema.md`, with these further keys.
    pub fn bind(&self, world: &World, layer: &str, keys: &str) {
        let (tasks, log) = (self.link("Tasks"), self.link("Log"));
        let schema = format!(
            "---\ntracker: {tasks}\nactivity_log: {log}\n{keys}\n---\n# For people\n\n---\nnot: yaml: at all\n"
        );
        world.write(&format!("root/{layer}/_schema.md"), schema);
    }

    /// An entry for `orgs`, with these further keys.
    pub fn org(&self, name: &str, keys: &str) -> String {
        format!(
            "{{ name: {name}, api_url: '{}', {QUICK_API}, {keys} }}",
            self.url
        )
    }
}

impl World {
    /// Puts the org `acme` on a team's Notion. `keys` are further config keys.
    pub fn on_notion(&mut self, keys: &str) -> Notion {
        let notion = Notion::team(TOKEN);
        notion.bind(
            self,
            "agent-context",
            "priority: Priority\nblocked_by: Blocked by\nbuilds_on: Builds on",
        );
        self.set("NOTION_TOKEN", TOKEN);
        self.configure(&format!("orgs: [{}]\n{keys}", notion.org("acme", "")));
        notion
    }
}
