# yaml-language-server: $schema=../job.schema.json
# The numbers in these files' names keep their order when all are due at once, as after a night
# with the machine off: the mirror comes last, so that it takes in what the other two wrote.

# Writes a Draft for each session that left no journal entry. It costs no tokens.
name: nightly-sweep
at: "03:17"
kind: command
argv: [agent-worker, sweep]
