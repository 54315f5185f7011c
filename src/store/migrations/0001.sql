-- Every statement here and in src/store runs on both SQLite and PostgreSQL.
-- Times are milliseconds since the epoch, and booleans are 0 or 1.

CREATE TABLE schema_versions (
    version BIGINT PRIMARY KEY
);

CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    claim_key TEXT NOT NULL,
    -- The host and folder of a task, for as long as a process of the run may work there.
    checkout TEXT,
    worker TEXT NOT NULL,
    org TEXT NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    title TEXT NOT NULL,
    workplace TEXT NOT NULL,
    phase TEXT NOT NULL,
    outcome TEXT,
    flags TEXT NOT NULL DEFAULT '[]',
    reasons TEXT NOT NULL DEFAULT '[]',
    model TEXT,
    usd DOUBLE PRECISION,
    turns BIGINT NOT NULL DEFAULT 0,
    input_tokens BIGINT NOT NULL DEFAULT 0,
    output_tokens BIGINT NOT NULL DEFAULT 0,
    cache_read_tokens BIGINT NOT NULL DEFAULT 0,
    cache_write_tokens BIGINT NOT NULL DEFAULT 0,
    started_at BIGINT NOT NULL,
    ended_at BIGINT,
    spent_at BIGINT,
    record TEXT NOT NULL DEFAULT '{}',
    ledger TEXT NOT NULL,
    revision BIGINT NOT NULL DEFAULT 0
);
-- The lock: one open run per task or job. It never expires, since a silent worker may still be at work.
CREATE UNIQUE INDEX runs_open ON runs (claim_key) WHERE phase <> 'closed';
CREATE UNIQUE INDEX runs_by_checkout ON runs (checkout) WHERE checkout IS NOT NULL;
CREATE INDEX runs_by_start ON runs (started_at);
-- It holds all that a sum of costs reads.
CREATE INDEX runs_by_spending ON runs
    (spent_at, worker, org, kind, subject, model, outcome, usd, turns, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens);
CREATE INDEX runs_by_subject ON runs (kind, subject, started_at);

CREATE TABLE run_events (
    run_id TEXT NOT NULL REFERENCES runs (id),
    revision BIGINT NOT NULL,
    phase TEXT NOT NULL,
    happened_at BIGINT NOT NULL,
    PRIMARY KEY (run_id, revision)
);

CREATE INDEX run_events_by_time ON run_events (happened_at);

-- The worker of a job with `scope: fleet` is '*'.
CREATE TABLE jobs (
    worker TEXT NOT NULL,
    name TEXT NOT NULL,
    attempted_at BIGINT NOT NULL,
    slot BIGINT NOT NULL,
    missed BIGINT,
    skipped BIGINT NOT NULL,
    undone BIGINT NOT NULL,
    PRIMARY KEY (worker, name)
);

-- A fleet's workers. The times are by the database's clock.
CREATE TABLE workers (
    name TEXT PRIMARY KEY,
    seen_at BIGINT NOT NULL,
    silent_from BIGINT NOT NULL,
    report TEXT NOT NULL
);

-- Runs whose processes their worker is asked to end, by a person at another worker.
CREATE TABLE cancellations (
    run_id TEXT PRIMARY KEY REFERENCES runs (id),
    worker TEXT NOT NULL
);

CREATE TABLE holds (
    worker TEXT NOT NULL,
    reason TEXT NOT NULL,
    state TEXT NOT NULL,
    PRIMARY KEY (worker, reason)
);

CREATE TABLE quota_readings (
    worker TEXT NOT NULL,
    span TEXT NOT NULL,
    read_at BIGINT NOT NULL,
    percent DOUBLE PRECISION NOT NULL,
    resets_at BIGINT NOT NULL,
    PRIMARY KEY (worker, span, read_at)
);

-- What the worker last found wrong, kept so that `status` can show it without a network.
CREATE TABLE notices (
    worker TEXT NOT NULL,
    kind TEXT NOT NULL,
    org TEXT NOT NULL,
    subject TEXT NOT NULL,
    detail TEXT NOT NULL,
    since BIGINT NOT NULL,
    PRIMARY KEY (worker, kind, org, subject)
);

-- The embedded tracker.
CREATE TABLE tasks (
    id BIGINT PRIMARY KEY,
    org TEXT NOT NULL,
    title TEXT NOT NULL,
    workplace TEXT NOT NULL,
    status TEXT NOT NULL,
    priority BIGINT,
    after_id BIGINT REFERENCES tasks (id),
    created_at BIGINT NOT NULL,
    moved_at BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX tasks_by_status ON tasks (org, status, priority, id);

-- The open tasks of other trackers as they were last seen, for reports that use no network.
CREATE TABLE sightings (
    org TEXT NOT NULL,
    id TEXT NOT NULL,
    title TEXT NOT NULL,
    status TEXT NOT NULL,
    priority BIGINT,
    created_at BIGINT NOT NULL,
    moved_at BIGINT NOT NULL,
    PRIMARY KEY (org, id)
);

CREATE VIEW known_tasks AS
    SELECT org, CAST(id AS TEXT) AS id, title, status, priority, created_at, moved_at FROM tasks
    UNION ALL SELECT org, id, title, status, priority, created_at, moved_at FROM sightings;

-- The inbox items that have been delivered.
CREATE TABLE notifications (
    worker TEXT NOT NULL,
    channel TEXT NOT NULL,
    item TEXT NOT NULL,
    PRIMARY KEY (worker, channel, item)
);

CREATE TABLE comments (
    task BIGINT NOT NULL REFERENCES tasks (id),
    number BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (task, number)
);

CREATE TABLE journal (
    org TEXT NOT NULL,
    session TEXT NOT NULL,
    task TEXT,
    title TEXT NOT NULL,
    draft BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    edited_at BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (org, session)
);
CREATE INDEX journal_by_time ON journal (org, created_at);
CREATE INDEX journal_by_edit ON journal (org, edited_at);

CREATE TABLE signals (
    id BIGINT PRIMARY KEY,
    org TEXT NOT NULL,
    kind TEXT NOT NULL,
    body TEXT NOT NULL,
    strength DOUBLE PRECISION NOT NULL,
    created_at BIGINT NOT NULL,
    -- The row stays, so that its id is never another signal's.
    removed BIGINT NOT NULL DEFAULT 0
);

-- What can be asked for again, and is kept only to spare a tracker the request.
CREATE TABLE memos (
    name TEXT PRIMARY KEY,
    value TEXT NOT NULL
);
