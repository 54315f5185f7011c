# yaml-language-server: $schema=../job.schema.json
# Sends the night's digest to each entry of `notify` in the config. Enable it once there is one.
name: morning-digest
enabled: false
at: "07:30"
catch_up_minutes: 240
kind: command
alongside: true
argv: [agent-worker, digest, --since, 12h, --send]
