# yaml-language-server: $schema=../job.schema.json
# The task gets a worktree, checks and a review like any other. A week is skipped while the last is open.
name: weekly-deps
enabled: false
cron: "0 4 * * mon"
kind: task
workplace: api
title: Update the dependencies
prompt: >
  Update each dependency to its newest compatible version, and mend what that breaks. Leave the major
  versions as they are, and list them in the journal.
model: sonnet
