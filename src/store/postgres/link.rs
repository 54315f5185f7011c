//! One connection to PostgreSQL: setting it up, migrating, and running statements on it.

use std::cell::Cell;
use std::collections::HashMap;
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{AsyncMessage, Client, GenericClient, Row};

use super::address::Address;
use crate::store::{Access, Conversion, Statement, migrations};

/// The timeout and keepalives make the server drop a frozen or vanished client, which releases its locks.
const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '10s';
    SET tcp_keepalives_idle = 60; SET tcp_keepalives_interval = 10; SET tcp_keepalives_count = 3;
    SET client_min_messages = error; SET default_transaction_isolation = 'read committed'";

/// Copies each table to a temporary one, and puts the real ones out of reach.
const WORK_ON_A_COPY: &str = "DO $$ DECLARE name TEXT; own TEXT := current_schema(); BEGIN
        FOR name IN SELECT tablename FROM pg_tables WHERE schemaname = own LOOP
            EXECUTE format('CREATE TEMPORARY TABLE %I (LIKE %I.%I INCLUDING ALL)', name, own, name);
            EXECUTE format('INSERT INTO pg_temp.%I SELECT * FROM %I.%I', name, own, name);
        END LOOP;
    END $$;
    SET search_path = pg_temp";

pub struct Connection {
    pub client: Client,
    prepared: HashMap<&'static str, tokio_postgres::Statement>,
    driver: JoinHandle<()>,
    /// The id of this connection's backend process on the server.
    pid: Rc<Cell<i32>>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Otherwise the driver task would keep waiting for replies from a server that is gone.
        self.driver.abort();
    }
}

impl Connection {
    /// Notifies `news` on each announcement by another process, and when the connection ends.
    pub async fn open(address: &Address, news: Rc<Notify>) -> Result<Self> {
        let (client, mut connection) = address.config.connect(address.tls.clone()).await?;
        let pid = Rc::new(Cell::new(0));
        let own_pid = pid.clone();
        let driver = tokio::task::spawn_local(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|context| connection.poll_message(context)).await
            {
                if matches!(message, AsyncMessage::Notification(notice) if notice.process_id() != own_pid.get())
                {
                    news.notify_one();
                }
            }
            news.notify_one();
        });
        let link = Self {
            client,
            prepared: HashMap::new(),
            driver,
            pid,
        };
        link.client.batch_execute(SETTINGS).await?;
        Ok(link)
    }

    /// Locks the worker's name. Two processes with the same name would mistake each other's runs
    /// for their own, and restart them.
    pub async fn serve_as(&self, worker: &str) -> Result<()> {
        self.client.batch_execute("SET lock_timeout = '5s'").await?;
        let lock =
            "SELECT pg_backend_pid(), pg_advisory_lock(hashtext(current_schema()), hashtext($1))";
        match self.client.query_one(lock, &[&worker]).await {
            Err(error) if error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE) => bail!(
                "another process is connected as the worker {worker}; if this state folder is a copy, delete its file `worker`"
            ),
            locked => self.pid.set(locked?.try_get(0)?),
        }
        Ok(self
            .client
            .batch_execute("RESET lock_timeout; LISTEN agent_worker")
            .await?)
    }

    pub async fn version(&self) -> Result<usize> {
        version(&self.client).await
    }

    /// `found` is the store's current format. After an error the connection must not be used again.
    pub async fn bring_up_to_date(
        &mut self,
        found: usize,
        access: Access,
        conversion: Conversion,
    ) -> Result<()> {
        if !migrations::pending(found)?.is_empty() {
            if access == Access::Peek {
                self.client.batch_execute(WORK_ON_A_COPY).await?;
            }
            self.migrate(conversion).await?;
        }
        if access == Access::Peek {
            let read_only = "RESET search_path; SET default_transaction_read_only = on";
            self.client.batch_execute(read_only).await?;
        }
        Ok(())
    }

    async fn migrate(&mut self, conversion: Conversion) -> Result<()> {
        // The version is read again under the lock, since other workers may be starting too.
        let begin = "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '2min';
            SELECT pg_advisory_xact_lock(hashtext('agent-worker migrations'))";
        self.client.batch_execute(begin).await?;
        for (number, migration) in migrations::pending(self.version().await?)? {
            let mut old_rows = Vec::new();
            for select in conversion.reads(number) {
                old_rows.push(self.rows(&select).await?);
            }
            let migrated = self.client.batch_execute(migration).await;
            migrated.context("cannot create its tables; give it a database of its own")?;
            for statement in conversion.writes(old_rows)? {
                self.write(&[statement]).await?;
            }
            let note = "INSERT INTO schema_versions (version) VALUES ($1)";
            self.client.execute(note, &[&number]).await?;
        }
        self.prepared.clear();
        Ok(self.client.batch_execute("COMMIT").await?)
    }

    pub async fn rows(&mut self, statement: &Statement) -> Result<Vec<Map<String, Value>>> {
        let (prepared, values) = self.bind(statement).await?;
        self.client
            .query(&prepared, &borrowed(&values))
            .await?
            .iter()
            .map(fields)
            .collect()
    }

    pub async fn write(&mut self, statements: &[Statement]) -> Result<bool> {
        let mut bound = Vec::new();
        for statement in statements {
            bound.push(self.bind(statement).await?);
        }
        if let [(prepared, values)] = bound.as_slice() {
            return Ok(self.client.execute(prepared, &borrowed(values)).await? > 0);
        }
        let transaction = self.client.transaction().await?;
        for ((prepared, values), statement) in bound.iter().zip(statements) {
            if transaction.execute(prepared, &borrowed(values)).await? == 0 && statement.is_required
            {
                return Ok(false);
            }
        }
        transaction.commit().await?;
        Ok(true)
    }

    async fn bind(
        &mut self,
        statement: &Statement,
    ) -> Result<(tokio_postgres::Statement, Vec<Parameter>)> {
        if !self.prepared.contains_key(statement.text) {
            self.prepared
                .insert(statement.text, self.client.prepare(statement.text).await?);
        }
        let prepared = self.prepared[statement.text].clone();
        let values = statement
            .parameters
            .iter()
            .zip(prepared.params())
            .map(|(value, kind)| parameter(value, kind))
            .collect();
        Ok((prepared, values))
    }
}

async fn version(client: &impl GenericClient) -> Result<usize> {
    // Not `to_regclass`, whose cache may be from before the wait for the lock.
    let table = "SELECT 1 FROM pg_tables WHERE tablename = 'schema_versions' AND schemaname = current_schema()";
    if client.query_opt(table, &[]).await?.is_none() {
        return Ok(0);
    }
    Ok(client
        .query_one(migrations::NEWEST, &[])
        .await?
        .try_get::<_, i64>(0)?
        .try_into()?)
}

type Parameter = Box<dyn ToSql + Sync>;

fn borrowed(values: &[Parameter]) -> Vec<&(dyn ToSql + Sync)> {
    values.iter().map(Box::as_ref).collect()
}

fn parameter(value: &Value, kind: &Type) -> Parameter {
    let whole = value.as_i64().or(value.as_bool().map(i64::from));
    match *kind {
        Type::INT8 => Box::new(whole),
        Type::INT4 => Box::new(whole.and_then(|number| i32::try_from(number).ok())),
        Type::FLOAT8 => Box::new(value.as_f64()),
        _ => Box::new(crate::store::as_text(value)),
    }
}

pub fn fields(row: &Row) -> Result<Map<String, Value>> {
    let field = |(index, column): (usize, &tokio_postgres::Column)| {
        let value = match *column.type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.into(),
            Type::FLOAT8 => row.try_get::<_, Option<f64>>(index)?.into(),
            _ => row.try_get::<_, Option<String>>(index)?.into(),
        };
        Ok((column.name().to_owned(), value))
    };
    row.columns().iter().enumerate().map(field).collect()
}
