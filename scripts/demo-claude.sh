#!/usr/bin/env bash
# A scripted stand-in for `claude -p`, for scripts/demo.sh. It is no model: it knows the demo's two
# tasks by heart, and its costs are made up. It does use the worker's real `journal` tool.
set -euo pipefail

for argument; do
    [[ $argument != --mcp-config=* ]] || run_folder=$(dirname "${argument#*=}")
done
prompt=$(cat)

say() { printf '%s\n' "$1"; }
tool() { say '{"type":"assistant","message":{"id":"'"$RANDOM"'","content":[{"type":"tool_use","name":"'"$1"'","input":{"command":"'"$2"'"}}]}}'; }
journal() {
    tool mcp__worker__journal ""
    coproc agent-worker __mcp "$run_folder"
    {
        say '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"demo","version":"1"}}}'
        say '{"jsonrpc":"2.0","method":"notifications/initialized"}'
        say '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"journal","arguments":'"$1"'}}'
    } >&"${COPROC[1]}"
    read -r <&"${COPROC[0]}"
    read -r <&"${COPROC[0]}"
}

say '{"type":"system","subtype":"init","model":"scripted-stand-in"}'
if [[ $prompt == *"# Fix the greeting"* ]]; then
    tool Bash "sed -i s/Helo/Hello/ greet.sh && ./test.sh"
    sed -i s/Helo/Hello/ greet.sh && ./test.sh >/dev/null
    journal '{"summary":"Stand-in: greet.sh misspelt Hello. Corrected it.","verified":["./test.sh"]}'
    report="Stand-in: corrected the greeting, and ./test.sh passes."
else
    # This one forgets its journal entry, to show the worker writing a Draft.
    tool Write README.md
    say 'Run ./greet.sh NAME to greet somebody.' >README.md
    report="Stand-in: wrote README.md."
fi
say '{"type":"result","is_error":false,"terminal_reason":"completed","num_turns":3,"total_cost_usd":0.0123,"usage":{"input_tokens":900,"output_tokens":300,"cache_read_input_tokens":41000},"result":"'"$report"'"}'
