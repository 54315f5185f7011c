//! A subscription: its token service, whose refresh tokens work once, and its connector.

use std::time::Duration;

use serde_json::{Value, json};

use super::http::{Request, Response};

/// Every access token starts so.
pub const LOGIN: &str = "made-up-login-token";
/// Every refresh token starts so.
pub const REFRESH: &str = "made-up-refresh-token";
const SCOPES: [&str; 3] = ["user:inference", "user:profile", "user:mcp_servers"];
const LIFETIME_SECONDS: i64 = 8 * 3600;

#[derive(Default)]
pub struct Account {
    /// How often the login was refreshed. Only the newest tokens work.
    pub refreshes: u32,
    /// How often a refresh token was used that no longer works.
    pub spent_refreshes: u32,
    pub is_access_revoked: bool,
    /// The status, the kind and the message with which it answers each request for a model.
    pub refusal: Option<(u16, &'static str, &'static str)>,
    /// If it has a connector, how long that takes to be listed.
    pub connector_delay: Option<Duration>,
}

pub fn api_error(status: u16, kind: &str, message: &str) -> Response {
    let error = json!({ "type": kind, "message": message });
    Response::json(status, &json!({ "type": "error", "error": error }))
}

impl Account {
    pub fn access_token(&self) -> String {
        format!("{LOGIN}-{}", self.refreshes)
    }

    fn refresh_token(&self) -> String {
        format!("{REFRESH}-{}", self.refreshes)
    }

    /// The CLI's `.credentials.json`, with the tokens as they are now.
    pub fn stored_login(&self, seconds_to_live: Option<i64>) -> String {
        let now = jiff::Timestamp::now().as_millisecond();
        let login = json!({
            "accessToken": self.access_token(), "refreshToken": self.refresh_token(), "scopes": SCOPES,
            "expiresAt": now + 1000 * seconds_to_live.unwrap_or(LIFETIME_SECONDS), "subscriptionType": "max",
        });
        json!({ "claudeAiOauth": login }).to_string()
    }

    pub fn refresh(&mut self, request: &Request) -> Response {
        if request.body["refresh_token"] != self.refresh_token() {
            self.spent_refreshes += 1;
            return Response::json(400, &json!({ "error": "invalid_grant" }));
        }
        self.refreshes += 1;
        self.is_access_revoked = false;
        let tokens = json!({
            "access_token": self.access_token(), "refresh_token": self.refresh_token(),
            "expires_in": LIFETIME_SECONDS, "scope": SCOPES.join(" "),
        });
        Response::json(200, &tokens)
    }

    /// `None` if this request may reach its model. No model whose name has `gone` in it exists.
    pub fn refusal_of(&self, request: &Request) -> Option<Response> {
        let bearer = request.headers.get("authorization");
        let token = bearer.and_then(|bearer| bearer.strip_prefix("Bearer "));
        let is_current = token == Some(&self.access_token()) && !self.is_access_revoked;
        // The first is one from `claude setup-token`.
        if token != Some(LOGIN) && !is_current {
            return Some(api_error(401, "authentication_error", "Scripted."));
        }
        if request.body["model"].to_string().contains("gone") {
            return Some(api_error(404, "not_found_error", "No such model."));
        }
        let (status, kind, message) = self.refusal?;
        Some(api_error(status, kind, message))
    }
}

/// The account's connectors, of which there is one, `Docs`.
pub fn connectors() -> Response {
    let docs = json!({
        "type": "mcp_server", "id": "mcpsrv_docs", "display_name": "Docs", "url": "https://docs.test/mcp",
        "created_at": "2026-01-01T00:00:00Z",
    });
    Response::json(200, &json!({ "data": [docs], "has_more": false }))
}

/// That connector's answer to one message. Its one tool is `look_up`.
pub fn connector(message: &Value) -> Response {
    let result = match message["method"].as_str().unwrap_or_default() {
        _ if message["id"].is_null() => return Response::json(202, &json!({})),
        "initialize" => json!({
            "protocolVersion": message["params"]["protocolVersion"], "capabilities": { "tools": {} },
            "serverInfo": { "name": "docs", "version": "1" },
        }),
        "tools/list" => {
            json!({ "tools": [{ "name": "look_up", "inputSchema": { "type": "object" } }] })
        }
        "tools/call" => json!({ "content": [{ "type": "text", "text": "FROM THE CONNECTOR" }] }),
        _ => {
            let error = json!({ "code": -32601, "message": "No such method." });
            return Response::json(
                200,
                &json!({ "jsonrpc": "2.0", "id": message["id"], "error": error }),
            );
        }
    };
    Response::json(
        200,
        &json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }),
    )
}
