//! The Messages API's streamed replies. The benchmark uses this too.

use serde_json::{Value, json};
use uuid::Uuid;

use super::http::{Request, Response};

/// With these the real CLI asks for nothing but its model, and only once.
pub const CLI_SWITCHES: [(&str, &str); 5] = [
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    ("AWS_EC2_METADATA_DISABLED", "true"),
    ("METADATA_SERVER_DETECTION", "none"),
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
    ("SHELL", "/bin/bash"),
];

/// Whether it is the agent loop's, and not one of the CLI's side questions.
pub fn is_turn(request: &Request) -> bool {
    request.body["tools"]
        .as_array()
        .is_some_and(|tools| !tools.is_empty())
}

/// What a later request can read from the cache: the tools and the system blocks. The CLI's billing
/// line, which varies with the prompt and has no cache marker, is left out.
pub fn cached_blocks(body: &Value) -> String {
    let is_cached = |block: &&Value| {
        !block["text"]
            .as_str()
            .unwrap()
            .starts_with("x-anthropic-billing-header:")
    };
    json!([
        body["tools"].as_array().unwrap(),
        &Vec::from_iter(
            body["system"]
                .as_array()
                .unwrap()
                .iter()
                .filter(is_cached)
                .cloned()
        )
    ])
    .to_string()
}

pub fn saying(text: &str, request: &Request) -> Response {
    stream(
        json!({ "type": "text", "text": "" }),
        json!({ "type": "text_delta", "text": text }),
        "end_turn",
        request,
    )
}

pub fn calling(tool: &str, input: &Value, request: &Request) -> Response {
    let block = json!({ "type": "tool_use", "id": format!("toolu_{}", Uuid::new_v4().simple()), "name": tool, "input": {} });
    stream(
        block,
        json!({ "type": "input_json_delta", "partial_json": input.to_string() }),
        "tool_use",
        request,
    )
}

fn stream(block: Value, delta: Value, stop_reason: &str, request: &Request) -> Response {
    let message = json!({
        "id": format!("msg_{}", Uuid::new_v4().simple()), "type": "message", "role": "assistant", "model": request.body["model"],
        "content": [], "usage": { "input_tokens": 1000, "output_tokens": 1 },
    });
    let events = [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": { "output_tokens": 100 } }),
        json!({ "type": "message_stop" }),
    ];
    let body = events
        .iter()
        .map(|event| {
            format!(
                "event: {}\ndata: {event}\n\n",
                event["type"].as_str().unwrap()
            )
        })
        .collect();
    Response {
        status: 200,
        headers: vec![("content-type".into(), "text/event-stream".into())],
        body,
    }
}
