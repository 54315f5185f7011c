-- The rows of earlier formats are read before this, and written anew after it: see `src/upgrade`.

-- Each change of each task. The trees that it names are in the archive of a worker.
DROP TABLE changes;
CREATE TABLE changes (
    id TEXT PRIMARY KEY,
    org TEXT NOT NULL,
    body TEXT NOT NULL,
    -- These repeat what the body says, for queries.
    claim_key TEXT NOT NULL,
    number BIGINT NOT NULL,
    state TEXT NOT NULL,
    closed_at BIGINT,
    is_pruned BIGINT NOT NULL,
    is_followed BIGINT NOT NULL,
    version BIGINT NOT NULL,
    UNIQUE (claim_key, number)
);
CREATE INDEX changes_by_closing ON changes (org, closed_at);
CREATE INDEX changes_by_following ON changes (org, is_followed);

-- The tasks that are plans, and those that are steps of one. `plan` is the id of a step's plan.
CREATE TABLE planning (
    claim_key TEXT PRIMARY KEY,
    org TEXT NOT NULL,
    task TEXT NOT NULL,
    plan TEXT
);

ALTER TABLE change_packs RENAME COLUMN claim_key TO change_id;

-- The id of the revision on which the decision was taken.
ALTER TABLE reviews ADD COLUMN revision TEXT;

-- `tasks.after_id` is no longer read. SQLite cannot drop a column that refers to another.
INSERT INTO task_links (task, links)
    SELECT id, '{"after":["' || after_id || '"],"on":null}' FROM tasks
    WHERE after_id IS NOT NULL AND id NOT IN (SELECT task FROM task_links);

-- In format 1, a job's question went with its next run.
INSERT INTO seen_questions (run_id)
    SELECT id FROM runs
    WHERE kind = 'job' AND flags LIKE '%needs_human%' AND (plan IS NULL OR plan LIKE '%"is_partial":true%')
        AND id NOT IN (SELECT run_id FROM seen_questions)
        AND EXISTS (SELECT 1 FROM runs AS later
            WHERE later.kind = 'job' AND later.subject = runs.subject AND later.started_at > runs.started_at);

-- Format 1 stored no settings. The worker of each such run that is open fills them in.
INSERT INTO memos (name, value)
    SELECT 'plan to complete ' || id, 'true' FROM runs
    WHERE phase <> 'closed' AND (plan IS NULL OR plan LIKE '%"is_partial":true%');

ALTER TABLE runs DROP COLUMN ledger;
