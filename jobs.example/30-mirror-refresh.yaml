# yaml-language-server: $schema=../job.schema.json
# After the sweep and the mining, so that tomorrow's sessions can recall what they wrote.
name: mirror-refresh
at: "03:47"
kind: command
argv: [agent-worker, mirror]
