#!/usr/bin/env bash
# The start of every fake `claude`: it records its call, and gives a test's own lines these verbs.
set -u

call=$HOME/calls/$(date +%s%N)
mkdir -p "$call.part"
printf '%s\n' "$@" >"$call.part/argv"
env >"$call.part/env"
pwd >"$call.part/cwd"
is_probe() { [[ $arguments == *--no-session-persistence* ]]; }
is_resumed() { [[ $arguments == *--resume* ]]; }
arguments=$*
[[ $1 != -p ]] || cat >"$call.part/$(is_probe && echo probe || echo prompt)"
mv "$call.part" "$call"
# A session is never given a shared store's URL, but some tests have theirs run `agent-worker`.
[[ ! -e $HOME/store-url ]] || export "$(<"$HOME/store-url")"
for argument; do
    [[ $argument != --mcp-config=* ]] || run_folder=$(dirname "${argument#*=}")
done

# result [REPORT]
result() {
    echo '{"type":"result","subtype":"success","is_error":false,"terminal_reason":"completed","num_turns":12,"total_cost_usd":0.42131,"usage":{"input_tokens":900,"output_tokens":300,"cache_read_input_tokens":41000},"result":"'"${1:-Done.}"'"}'
}

# Says that the model has answered, so that a failure after this is the task's own.
answer() { echo '{"type":"assistant","message":{"id":"0"}}'; }

# Says that the session has called a tool.
work() { echo '{"type":"assistant","message":{"id":"1","content":[{"type":"tool_use","name":"Edit"}]}}'; }

# api_error KIND [RATE_LIMIT_INFO]: ends as the CLI does on a failure of the API.
api_error() {
    [[ -z ${2:-} ]] || echo '{"type":"rate_limit_event","rate_limit_info":'"$2"'}'
    echo '{"type":"assistant","error":"'"$1"'"}'
    echo '{"type":"result","subtype":"success","is_error":true,"terminal_reason":"api_error","total_cost_usd":0.1,"result":"API Error"}'
    exit 1
}

# limit SECONDS: hits a usage limit that resets after that time.
limit() { api_error rate_limit '{"status":"rejected","resetsAt":'"$(($(date +%s) + $1))"'}'; }

# tool NAME ARGUMENTS_JSON: calls the worker's real MCP server, and saves its answer.
tool() {
    ! is_probe || return 0
    coproc SERVER { agent-worker __mcp "$run_folder"; }
    local requests=${SERVER[1]} answer
    printf '%s\n' \
        '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"fake","version":"1"}}}' \
        '{"jsonrpc":"2.0","method":"notifications/initialized"}' \
        '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"'"$1"'","arguments":'"$2"'}}' >&"$requests"
    read -r <&"${SERVER[0]}"
    read -r answer <&"${SERVER[0]}"
    echo "$answer" >>"$HOME/tool-answers"
    exec {requests}>&-
    wait "$SERVER_PID" 2>/dev/null
}

journal() { tool journal '{"summary":"'"${1:-Did the work.}"'"}'; }

# Tells the test that the session is under way, and stays until the test lets it go.
hold() {
    touch "$HOME/held"
    until [[ -e $HOME/go ]]; do sleep 0.02; done
}
