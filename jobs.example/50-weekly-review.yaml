# yaml-language-server: $schema=../job.schema.json
# The precheck spares the session in a week in which no file changed.
name: weekly-review
enabled: false
cron: "0 4 * * mon"
precheck: [sh, -c, 'find . -type f -mtime -7 -not -path "*/.git/*" -print -quit | grep -q .']
kind: claude
prompt: >
  Read the last week's commits in the checkouts under this folder. Propose a task for each bug or
  missing test that you find, and journal what you looked at. Change nothing.
model: sonnet
allowed_tools: ["Bash(git:*)"]
max_budget_usd: 5
