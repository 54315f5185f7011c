//! The session's MCP server. Its tools write only to the run's folder, where the worker picks up the results.

use std::sync::Arc;

use anyhow::{Result, ensure};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;

use super::folder::RunFolder;
use super::invocation::MCP_SERVER;
use super::reading::{Reported, ReviewInput};
use crate::files::write_json;
use crate::model::change::MAX_MESSAGE_BYTES;
use crate::model::journal::Account;
use crate::model::task::{MAX_PROPOSALS, MAX_TEXT_BYTES, Proposal, checked_title};
use crate::model::terms::Evidence;
use crate::process::redact::Redactor;

const JOURNAL: &str = "Write this session's journal entry. The reviewer reads it, and later sessions recall it. \
    Call it once, before you stop; a second call replaces the first.";
const PROPOSE: &str = "Propose follow-up work that is outside this task, or a step of a plan. A person decides whether it is released.";
const FINDING: &str = "Report one fault that you have found in the work. Only what is reported here reaches \
    anyone. It is refused unless its quote stands in that file, or in that file's part of the change.";

/// Whether the CLI's name for a tool is one of this server's.
pub fn is_own_tool(name: &str) -> bool {
    name.starts_with(&format!("mcp__{MCP_SERVER}__"))
}

/// Serves on stdin and stdout until the CLI closes them.
pub async fn serve(folder: RunFolder, required: Vec<Evidence>) -> Result<()> {
    Tools {
        reading: folder.reading()?,
        folder,
        required,
        redactor: Redactor::of_this_child(),
    }
    .serve((tokio::io::stdin(), tokio::io::stdout()))
    .await?
    .waiting()
    .await?;
    Ok(())
}

struct Tools {
    folder: RunFolder,
    /// Set for a second-opinion session, which gets a different set of tools.
    reading: Option<ReviewInput>,
    required: Vec<Evidence>,
    redactor: Redactor,
}

impl Tools {
    /// The `journal` tool. Its schema requires the summary, plus the fields that the org requires.
    fn journal_tool(&self) -> Tool {
        let mut required = vec![Evidence::Summary];
        required.extend(
            self.required
                .iter()
                .filter(|field| **field != Evidence::Summary),
        );
        let mut tool =
            Tool::new("journal", JOURNAL, JsonObject::new()).with_input_schema::<Account>();
        let schema = Arc::make_mut(&mut tool.input_schema);
        schema.insert("required".to_owned(), serde_json::json!(required));
        tool
    }

    fn journal(&self, arguments: JsonObject) -> Result<String> {
        let account: Account = self.read(&arguments)?;
        ensure!(
            !account.summary.trim().is_empty(),
            "`summary` is empty; say what you did and found"
        );
        ensure!(
            account.body().len() <= MAX_TEXT_BYTES,
            "the entry is over the limit of 1 MiB; shorten it"
        );
        for (field, text) in [
            ("commit_message", &account.commit_message),
            ("pull_request", &account.pull_request),
        ] {
            ensure!(
                text.as_ref().map_or(0, String::len) <= MAX_MESSAGE_BYTES,
                "`{field}` is over the limit of 16 KiB; shorten it"
            );
        }
        // Save before checking the required fields: an incomplete entry is better than none.
        self.folder.keep_account(&account)?;
        let lacking: Vec<_> = self
            .required
            .iter()
            .filter(|field| account.lacks(**field))
            .map(|field| format!("`{field}`"))
            .collect();
        ensure!(
            lacking.is_empty(),
            "this org requires {}; call again with that, but list no command that you did not run",
            lacking.join(" and ")
        );
        Ok("Recorded.".to_owned())
    }

    fn propose_task(&self, arguments: JsonObject) -> Result<String> {
        let Proposal { title, body, on } = self.read(&arguments)?;
        let title = checked_title(&title, &body).map_err(anyhow::Error::msg)?;
        let mut proposals = self.folder.proposals();
        // One with the title of an earlier one takes its place, so that the numbers stay.
        let earlier = proposals.iter().position(|earlier| earlier.title == title);
        let index = earlier.unwrap_or(proposals.len());
        ensure!(
            on.is_none_or(|number| (1..=index).contains(&number)),
            "this is proposal {}, and `on` must be the number of an earlier one",
            index + 1
        );
        ensure!(
            index < MAX_PROPOSALS,
            "a run may propose {MAX_PROPOSALS} tasks; put the rest in the journal"
        );
        let proposal = Proposal { title, body, on };
        match earlier {
            Some(index) => proposals[index] = proposal,
            None => proposals.push(proposal),
        }
        write_json(&self.folder.proposals_file(), &proposals)?;
        Ok(format!(
            "Recorded as proposal {}. It is filed, unreleased, when this session ends.",
            index + 1
        ))
    }

    fn finding(&self, reading: &ReviewInput, arguments: JsonObject) -> Result<String> {
        let finding = self.folder.add_finding(reading, self.read(&arguments)?)?;
        Ok(format!("Recorded at {}.", finding.place()))
    }

    fn read<T: DeserializeOwned>(&self, arguments: &JsonObject) -> Result<T> {
        Ok(serde_json::from_str(
            &self.redactor.text(&serde_json::to_string(arguments)?),
        )?)
    }
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(MCP_SERVER, env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = match self.reading {
            Some(_) => vec![
                Tool::new("finding", FINDING, JsonObject::new()).with_input_schema::<Reported>(),
            ],
            None => vec![
                self.journal_tool(),
                Tool::new("propose_task", PROPOSE, JsonObject::new())
                    .with_input_schema::<Proposal>(),
            ],
        };
        // In plan mode the CLI refuses every tool that lacks this hint, whatever a hook says. These
        // change nothing in the workplace: they only leave a note for the worker.
        let read_only = ToolAnnotations::new().read_only(true);
        let tools = tools
            .into_iter()
            .map(|tool| tool.with_annotations(read_only.clone()));
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let answer = match (request.name.as_ref(), &self.reading) {
            ("journal", None) => self.journal(arguments),
            ("propose_task", None) => self.propose_task(arguments),
            ("finding", Some(reading)) => self.finding(reading, arguments),
            (other, _) => {
                return Err(ErrorData::invalid_params(
                    format!("there is no tool `{other}`"),
                    None,
                ));
            }
        };
        // A tool's error is a result, so that the model reads it and can try again.
        Ok(CallToolResponse::Complete(match answer {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => {
                CallToolResult::error(vec![ContentBlock::text(format!("Not accepted: {error:#}"))])
            }
        }))
    }
}
