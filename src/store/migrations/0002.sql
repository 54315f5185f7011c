-- `doctor` and a dry run do not migrate. They skip the new columns, and make the new tables for
-- themselves alone. So no statement that they use may name a new column.

-- These take the place of `ledger`. A row that has no plan is in format 1.
ALTER TABLE runs ADD COLUMN plan TEXT;
ALTER TABLE runs ADD COLUMN attempts TEXT;
ALTER TABLE runs ADD COLUMN outbox TEXT;

-- For each of `reasons`, the flag that it explains or null.
ALTER TABLE runs ADD COLUMN reason_flags TEXT;

-- The latest slot that a job used up before the clock was set back.
ALTER TABLE jobs ADD COLUMN slot_ahead BIGINT;

-- Where no worktree could be set up, and when that is tried again.
CREATE TABLE broken_workplaces (
    worker TEXT NOT NULL,
    org TEXT NOT NULL,
    path TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (worker, org, path)
);

-- What each task has done. The trees that it names are in the archive of a worker.
CREATE TABLE changes (
    claim_key TEXT PRIMARY KEY,
    org TEXT NOT NULL,
    -- These three repeat what the state says, for queries.
    resolution TEXT,
    closed_at BIGINT,
    is_pruned BIGINT NOT NULL,
    state TEXT NOT NULL,
    revision BIGINT NOT NULL
);
CREATE INDEX changes_by_closing ON changes (org, closed_at);

-- The tasks that one of the embedded tracker follows. A row here takes the place of its `after_id`.
CREATE TABLE task_links (
    task BIGINT PRIMARY KEY,
    links TEXT NOT NULL
);

-- In a fleet, the objects of a change's part that its repository lacks: a git pack, in Base64.
CREATE TABLE change_packs (
    claim_key TEXT NOT NULL,
    repository TEXT NOT NULL,
    pack TEXT NOT NULL,
    PRIMARY KEY (claim_key, repository)
);

-- What a person has set for one task, of any tracker.
CREATE TABLE task_settings (
    claim_key TEXT PRIMARY KEY,
    settings TEXT NOT NULL
);

-- The files that a person has given a task, in Base64.
CREATE TABLE attachments (
    claim_key TEXT NOT NULL,
    name TEXT NOT NULL,
    org TEXT NOT NULL,
    task TEXT NOT NULL,
    -- When it was given, or its task was last found open.
    wanted_at BIGINT NOT NULL,
    content TEXT NOT NULL,
    PRIMARY KEY (claim_key, name)
);

-- The tasks that jobs have filed.
CREATE TABLE filings (
    run_id TEXT PRIMARY KEY,
    org TEXT NOT NULL,
    job TEXT NOT NULL,
    number BIGINT NOT NULL,
    task TEXT NOT NULL
);

-- The runs of jobs whose question a person has seen.
CREATE TABLE seen_questions (
    run_id TEXT PRIMARY KEY
);

-- What a person made of a task as one of its runs left it. It outlasts the task's change.
CREATE TABLE reviews (
    run_id TEXT PRIMARY KEY,
    org TEXT NOT NULL,
    decision TEXT,
    decided_at BIGINT,
    -- Where an accepted change has landed, in words.
    landing TEXT,
    -- What the reviewer wrote.
    words TEXT,
    written_at BIGINT
);
CREATE INDEX reviews_by_writing ON reviews (org, written_at);
