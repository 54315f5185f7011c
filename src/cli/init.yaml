# yaml-language-server: $schema=config.schema.json
# agent-worker's config. `agent-worker doctor` checks it.

# The folder that holds your checkouts: `--workplace api` means the folder `api` in it.
constellation_root: {root}

# Scheduled jobs, one YAML file each.
jobs_dir: {jobs}

task:
  # Named here, because the CLI's default varies with the login.
  model: opus
  # A whole task often takes over 100 turns.
  max_turns: 300
  # Bash lets a session run any shell command, unasked: that is how it builds and tests.
  # With the sandbox off, it also reaches all your files. To narrow it, list rules such
  # as "Bash(cargo test:*)". With an empty list, a session can only read and edit files.
  allowed_tools: [{tools}]

# An org has one queue and one journal. They are in the state folder, unless `init --notion`
# has bound the org to Notion.
orgs:
  - name: "{org}"
    # Each task works in a git worktree of its own, and your checkouts are left alone until you
    # accept it. With `none`, tasks work among your files.
    isolation: worktree
    # In the sandbox, a session sees its own folder, the system and your build tools, and reaches
    # only public hosts. `agent-worker sandbox shell` shows you the same.
{sandbox}
