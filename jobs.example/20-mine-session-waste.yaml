# yaml-language-server: $schema=../job.schema.json
# Proposes a task for each call on which sessions went in circles. It costs no tokens.
name: mine-session-waste
at: "03:27"
kind: command
argv: [agent-worker, waste]
