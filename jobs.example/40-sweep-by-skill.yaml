# yaml-language-server: $schema=../job.schema.json
# In place of nightly-sweep, for an org with a skill of its own that writes better entries.
# Set `cwd` to the folder whose .claude/skills holds it. This one is a session, and uses quota.
name: sweep-by-skill
enabled: false
at: "03:17"
kind: claude
prompt: Use the sweep-activity-log skill to backfill the activity log from the last seven days of sessions.
model: sonnet
allowed_tools: [Skill, Bash]
# The sandbox hides the transcripts from a job that does not name them.
add_dirs: [~/.claude/projects]
max_budget_usd: 2
