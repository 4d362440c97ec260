//! A query's rows, by binary `COPY`. Many rows of one table come over several connections, which
//! each read some of its pages as they were at one moment.

use std::pin::pin;

use futures_util::StreamExt;
use postgres_protocol::escape::escape_literal;
use spelter::Settings;
use spelter_table::Result;
use spelter_table::source::{Consumer, Part};

use super::decode::Decoder;
use super::link::Link;
use super::{Postgres, catalog};
use crate::database::sql::{Piece, Select};

/// Fewer would take a connection less time to send than it takes to open.
const ROWS_PER_LINK: u64 = 100_000;
/// A server has others to serve.
const MOST_LINKS: u64 = 4;
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

pub fn parts(
    select: &Select<Postgres>,
    outputs: &[usize],
    rows: u64,
    settings: &Settings,
) -> Result<Vec<Part>> {
    let pages = select.sole_table().map_or(0, |it| it.pages);
    let wanted = (rows / ROWS_PER_LINK).min(MOST_LINKS).min(settings.threads as u64).min(pages);
    let links =
        if wanted > 1 { at_one_moment(&select.database, wanted, settings)? } else { vec![None] };
    let count = links.len() as u64;
    let part = |(link, number): (Option<Link>, u64)| -> Part {
        let bound = |sign, at: u64| {
            Piece::Escaped(format!("ctid {sign} '({},0)'", pages * at / count).into())
        };
        // The last also has the pages that were added since they were counted.
        let bounds = [
            (number > 0).then(|| bound(">=", number)),
            (number + 1 < count).then(|| bound("<", number + 1)),
        ];
        let own = bounds
            .into_iter()
            .flatten()
            .fold(select.clone(), |own, it| own.with_condition(it.into()));
        let (outputs, cancel) = (outputs.to_vec(), settings.cancel.clone());
        Box::new(move |consume| {
            let is_in_transaction = link.is_some();
            let link = link.map_or_else(|| own.database.link(&cancel), Ok)?;
            if copy(&link, &own, &outputs, consume)? {
                if is_in_transaction {
                    link.run("COMMIT")?;
                }
                own.database.keep(link);
            }
            Ok(())
        })
    };
    Ok(links.into_iter().zip(0..).map(part).collect())
}

/// There are fewer if the server will have no more.
fn at_one_moment(
    database: &Postgres,
    count: u64,
    settings: &Settings,
) -> Result<Vec<Option<Link>>> {
    let first = database.link(&settings.cancel)?;
    first.run(BEGIN)?;
    let moment: String = first.rows("SELECT pg_export_snapshot()", &[])?[0].get(0);
    let join = format!("{BEGIN}; SET TRANSACTION SNAPSHOT {}", escape_literal(&moment));
    let other = |_| database.link(&settings.cancel).and_then(|it| it.run(&join).map(|()| it)).ok();
    Ok([first].into_iter().chain((1..count).map_while(other)).map(Some).collect())
}

/// Gives whether all the rows were wanted.
fn copy(
    link: &Link,
    select: &Select<Postgres>,
    outputs: &[usize],
    consume: &mut Consumer,
) -> Result<bool> {
    select.tables().try_for_each(|it| catalog::expect_unchanged(link, it))?;
    let text = format!("COPY ({}) TO STDOUT (FORMAT binary)", select.text(outputs).0);
    let mut messages = pin!(link.wait(link.client.copy_out(&text))?);
    let mut decoder = Decoder::new(select.fields_of(outputs));
    loop {
        let has_more = link.wait(async {
            while let Some(message) = messages.next().await {
                match decoder.push(&message?) {
                    Ok(()) if !decoder.rows.is_full() => {}
                    outcome => return Ok(outcome.map(|()| true)),
                }
            }
            Ok(decoder.expect_end().map(|()| false))
        })?;
        let has_more = has_more.map_err(|why| link.failure(why))?;
        if consume(decoder.rows.take()?)?.is_break() || !has_more {
            return Ok(!has_more);
        }
    }
}
