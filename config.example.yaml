# yaml-language-server: $schema=config.schema.json
# Every key of agent-worker's config; docs/keys.md describes them.
# Only constellation_root and orgs are required. A value marked * is the default.

constellation_root: ~/agents             # checkouts lie at <root>/<org>/<repo>
state_dir: ~/.local/state/agent-worker   # *
# store_url_env: AGENT_WORKER_STORE      # a PostgreSQL URL, for a fleet
jobs_dir: ~/.config/agent-worker/jobs
poll_seconds: 60                         # *
keep_runs_days: 30                       # *
timezone: Europe/Berlin                  # unset: the system's
claude_bin: claude                       # *
claude_config_dir: ~/.claude-work        # the login to use
agent_ctx_bin: /opt/agent-ctx/bin/agent-ctx   # memory, by `<bin> recall`
recall_timeout_seconds: 15               # *
env: { RUST_LOG: info }                  # added to every child; never a key

task:
  model: opus
  allowed_tools: [Bash]                  # any shell command, as you
  add_dirs: [~/notes]
  permission_mode: acceptEdits           # *
  max_turns: 100                         # *
  max_budget_usd: 10
  timeout_minutes: 120                   # *
  tool_timeout_minutes: 30               # * one Bash call
  stall_minutes: 15                      # *

limits:
  daily_usd: 40                          # over the last 24 hours
  weekly_usd: 200
  five_hour_percent: 80
  weekly_percent: 70
  task_hours: "22:00-07:00"
  max_in_review: 10
  max_resumes: 3                         # *
  max_runs_per_task: 5                   # * in 24 hours
  min_free_gb: 0.2                       # *
  allow_overage: false                   # *

notify:
  - webhook_url_env: SLACK_WEBHOOK
  - argv: [notify-me]                    # gets JSON on stdin
heartbeat_url_env: HEARTBEAT_URL

orgs:
  - personal
  - name: acme
    tracker: notion                      # unset: notion if the layer has _schema.md, else local
    layer: acme/agent-context            # *
    notion_token_env: NOTION_TOKEN       # * a variable, or a systemd credential
    share_token: true                    # * sessions get it too
    api_url: https://api.notion.com      # *
    api_timeout_seconds: 20              # *
    api_lag_seconds: 15                  # *
    api_requests_per_minute: 180         # *
    recall_argv: [my-memory, search]     # in place of agent_ctx_bin
    task:                                # overrides the block above, key by key
      model: sonnet
    isolation: worktree                  # worktree (*) or none
    base: origin/main                    # where worktrees start; unset: HEAD
    caches: [.next/cache]                # passed from one worktree to the next
    setup: [npm, ci]                     # run in a new worktree, and before the checks
    evidence: [verified, not_covered]
    checks:
      - { name: tests, argv: [npm, test], timeout_minutes: 15, report: junit.xml, tests: ["e2e/**"] }
    second_opinion: { enabled: true, model: sonnet, max_budget_usd: 1 }
    pull_requests:                       # github.com needs none of these
      forge: gitea
      api_url: https://git.example.org/api/v1
      token_env: GITEA_TOKEN
      rounds: 3                          # *
      quiet_seconds: 120                 # *
      bots: [review-bot]
      draft: false                       # *
    repair_rounds: 1                     # *
    guard:
      allow_git: [commit]                # any of commit, tag, push
      rules:
        - { name: keep-migrations, immutable: "migrations/**", reason: Ask for a new migration instead. }
        - { name: no-skipped-tests, forbid: '#\[ignore\]', in: "**/*.rs" }
        - { name: no-deploys, forbid_command: "^kubectl apply" }
        - { name: test-first, require_precedent: "^cargo test", before: "^cargo package", mode: warn }
        - { name: house-rules, covenant: [/opt/rules/judge] }
    sandbox:
      enabled: true                      # *
      hosts: [registry.npmjs.org, "*.crates.io", "localhost:5432"]   # unset: any public host
      read: [~/datasets]
      write: [~/scratch]
    workplaces:                          # each overrides the keys above
      api: { setup: [cargo, fetch], caches: [target], task: { model: opus } }
  - name: widgets
    tracker: github
    repos: [widgets/api, widgets/web]
    github_token_env: GITHUB_TOKEN       # *
