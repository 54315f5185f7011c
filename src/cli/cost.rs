//! `cost`

use std::io::IsTerminal;

use anyhow::Result;

use super::Globals;
use super::output::{self, Format, OrgChoice, say};
use crate::model::text::printable;
use crate::report::cost::{self, By, CostReport, CostRow, LIST_PRICES};
use crate::report::payoff::{self, Payoff};
use crate::store::Access;

const BAR_WIDTH: f64 = 24.0;

#[derive(clap::Args)]
pub struct Args {
    /// What to sum by
    #[arg(long, value_name = "WHAT", default_value = "day", ignore_case = true)]
    by: By,
    /// From when: a span such as 12h or 7d, a date, or a time
    #[arg(long, value_name = "TIME", default_value = "30d")]
    since: String,
    /// Print CSV
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    org: OrgChoice,
    #[command(flatten)]
    format: Format,
}

#[derive(serde::Serialize)]
struct Whole {
    #[serde(flatten)]
    report: CostReport,
    payoff: Payoff,
}

pub async fn run(globals: &Globals, args: Args) -> Result<()> {
    let resources = globals.open(Access::Read).await?;
    let org = args
        .org
        .name()
        .map(|name| resources.config.org(Some(name)))
        .transpose()?;
    let since = output::time("--since", &args.since, &resources.config)?;
    let report = cost::report(&resources, args.by, org.map(|org| org.name.as_str()), since).await?;
    let payoff = Payoff::read(&resources, org.map(|org| org.name.as_str()), since).await?;
    if args.format.json {
        return output::json(&Whole { report, payoff });
    } else if args.csv {
        return output::bytes(csv(&report)?.as_slice());
    }
    let most = Some(report.rows.iter().map(CostRow::usd).fold(0.0, f64::max))
        .filter(|most| *most > 0.0 && std::io::stdout().is_terminal());
    let cells = |row: &CostRow, most: Option<f64>| {
        [
            row.key.clone(),
            row.cost
                .usd
                .map_or_else(|| "-".to_owned(), |usd| format!("${usd:.2}")),
            row.runs.to_string(),
            row.unpriced_runs.to_string(),
            row.cost.input_tokens.to_string(),
            row.cost.output_tokens.to_string(),
            row.cache_hit_share
                .map_or_else(|| "-".to_owned(), |share| format!("{:.0}%", share * 100.0)),
            most.map(|most| "█".repeat((row.usd() / most * BAR_WIDTH).ceil() as usize))
                .unwrap_or_default(),
        ]
    };
    let rows = report
        .rows
        .iter()
        .map(|row| cells(row, most))
        .chain((!report.rows.is_empty()).then(|| cells(&report.total, None)));
    output::table(
        [
            &args.by.to_string().to_uppercase(),
            "COST",
            "RUNS",
            "UNPRICED",
            "IN",
            "OUT",
            "CACHE HITS",
            "",
        ],
        rows,
        "No sessions.",
    )?;
    print_payoff(&payoff)?;
    say(format!(
        "\nSince {}. {LIST_PRICES}",
        resources.config.local_time(since)
    ))
}

fn print_payoff(payoff: &Payoff) -> Result<()> {
    let with_key = |key: &str, [a, b, c, d, e]: [String; 5]| [key.to_owned(), a, b, c, d, e];
    for (by, rows) in payoff.tables() {
        say(format!(
            "\nTasks that were accepted at once, after rework or not at all, by {}:",
            by.to_lowercase()
        ))?;
        let headings = with_key(&by.to_uppercase(), payoff::HEADINGS.map(str::to_uppercase));
        let rows = rows.iter().map(|row| with_key(&row.key, row.cells()));
        output::table(headings.each_ref().map(String::as_str), rows, "")?;
    }
    Ok(())
}

fn csv(report: &CostReport) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let columns = "usd runs unpriced_runs input_tokens output_tokens cache_read_tokens cache_write_tokens cache_hit_share";
    writer.write_record(
        [report.by.to_string().as_str()]
            .into_iter()
            .chain(columns.split(' ')),
    )?;
    for CostRow {
        key,
        runs,
        unpriced_runs,
        cost,
        cache_hit_share,
    } in &report.rows
    {
        // A spreadsheet would run a cell that starts with one of these characters as a formula.
        let guard = if key.trim_start().starts_with(['=', '+', '-', '@']) {
            "'"
        } else {
            ""
        };
        let rounded = |number: &Option<f64>| number.map(|number| format!("{number:.4}"));
        let tokens = (
            cost.input_tokens,
            cost.output_tokens,
            cost.cache_read_tokens,
            cost.cache_write_tokens,
        );
        writer.serialize((
            format!("{guard}{}", printable(key)),
            rounded(&cost.usd),
            runs,
            unpriced_runs,
            tokens,
            rounded(cache_hit_share),
        ))?;
    }
    Ok(writer.into_inner()?)
}
