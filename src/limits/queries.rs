//! What sessions have reported about this worker's login: holds, and how much quota is used.

use anyhow::Result;
use jiff::Timestamp;
use jiff::fmt::serde::timestamp::millisecond;
use serde::Deserialize;

use crate::model::clock::SMALL_CLOCK_STEP;
use crate::model::hold::{HoldReason, KeptHold, QuotaUsage, Window};
use crate::store::{Store, json_text, sql};

#[derive(Deserialize)]
struct HoldRow {
    #[serde(deserialize_with = "json_text")]
    state: KeptHold,
}

#[derive(Deserialize)]
struct ReadingRow {
    span: Window,
    percent: f64,
    #[serde(with = "millisecond::required")]
    resets_at: Timestamp,
}

impl Store {
    pub async fn kept_holds(&self) -> Result<Vec<KeptHold>> {
        let rows: Vec<HoldRow> = self
            .rows(sql!(
                "SELECT state FROM holds WHERE worker = $1",
                *self.worker
            ))
            .await?;
        Ok(rows.into_iter().map(|row| row.state).collect())
    }

    pub async fn keep_hold(&self, kept: &KeptHold) -> Result<()> {
        let upsert = sql!(
            "INSERT INTO holds (worker, reason, state) VALUES ($1, $2, $3) ON CONFLICT (worker, reason) DO UPDATE SET state = $3",
            *self.worker,
            kept.hold.reason,
            kept,
        );
        self.write([upsert]).await.map(drop)
    }

    pub async fn drop_hold(&self, reason: HoldReason) -> Result<()> {
        self.write([sql!(
            "DELETE FROM holds WHERE worker = $1 AND reason = $2",
            *self.worker,
            reason
        )])
        .await
        .map(drop)
    }

    /// The latest quota usage for each window. Rows dated in the future are skipped, as they would hide newer ones.
    pub async fn readings(&self) -> Result<Vec<QuotaUsage>> {
        let mut readings = Vec::new();
        for window in [Window::FiveHour, Window::Weekly] {
            let select = sql!(
                "SELECT span, percent, resets_at FROM quota_readings
                 WHERE worker = $1 AND span = $2 AND read_at <= $3 ORDER BY read_at DESC LIMIT 1",
                *self.worker,
                window,
                (Timestamp::now() + SMALL_CLOCK_STEP).as_millisecond(),
            );
            if let Some(row) = self.row::<ReadingRow>(select).await? {
                readings.push(QuotaUsage {
                    window: row.span,
                    percent: row.percent,
                    resets_at: row.resets_at,
                });
            }
        }
        Ok(readings)
    }

    /// The time and percentage of each quota report since `since`. Oldest first.
    pub async fn reading_history(
        &self,
        window: Window,
        since: Timestamp,
    ) -> Result<Vec<(Timestamp, f64)>> {
        #[derive(Deserialize)]
        struct Point {
            #[serde(with = "millisecond::required")]
            read_at: Timestamp,
            percent: f64,
        }
        let select = sql!(
            "SELECT read_at, percent FROM quota_readings WHERE worker = $1 AND span = $2 AND read_at >= $3 ORDER BY read_at",
            *self.worker,
            window,
            since.as_millisecond(),
        );
        Ok(self
            .rows(select)
            .await?
            .into_iter()
            .map(|Point { read_at, percent }| (read_at, percent))
            .collect())
    }

    pub async fn add_reading(&self, reading: QuotaUsage, read_at: Timestamp) -> Result<()> {
        let insert = sql!(
            "INSERT INTO quota_readings (worker, span, read_at, percent, resets_at) VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
            *self.worker,
            reading.window,
            read_at.as_millisecond(),
            reading.percent,
            reading.resets_at.as_millisecond(),
        );
        self.write([insert]).await.map(drop)
    }

    /// Expires the stored quota usage. After a change of login, it belongs to another subscription.
    pub async fn expire_quota_usage(&self) -> Result<()> {
        let now = Timestamp::now().as_millisecond();
        let update = sql!(
            "UPDATE quota_readings SET resets_at = $2 WHERE worker = $1 AND resets_at > $2",
            *self.worker,
            now
        );
        self.write([update]).await.map(drop)
    }
}
