//! Rows of edges with their vertices numbered in the order of their ids, and the matrix of those.
//!
//! Each id that is not null is a vertex. A row with a null end or a null weight is no edge, and NaN
//! counts as null.

use std::cmp::Ordering;
use std::sync::Arc;

use spelter::{Scalar, Settings};
use spelter_table::series::Series;
use spelter_table::storage::{Batch, Layout, Ranked, SortedSet, Vector};
use spelter_table::term::Term;
use spelter_table::{Class, Table, col};

use super::Algorithm;
use crate::arrange::Entries;
use crate::build::first_where;
use crate::{Error, Matrix, Monoid, Result, Values};

pub(super) struct Numbered {
    /// Their ids, which rise.
    pub vertices: Arc<Vector>,
    edges: usize,
    /// For each edge, the numbers of its two vertices, and its `f64` weight.
    ends: [Series; 2],
    weights: Option<Series>,
}

impl Numbered {
    /// The columns are the two ends, of one type, and maybe the weights.
    pub fn of(batch: Batch, settings: &Settings) -> Result<Numbered> {
        let (rows, columns) = (batch.len(), batch.columns());
        let halves = [0, 1].map(|end| Batch::new(rows, vec![columns[end].clone()]));
        let ids = Batch::concatenate(&halves, settings)?.columns()[0].clone();
        let (vertices, places, present) = numbered(&ids, settings)?;
        let mut ends = [places.clone(), series!("places(i + rows)", places, rows)];
        let (mut weights, mut is_weighed, mut edges) = (None, None, rows);
        if let Some(column) = columns.get(2) {
            (weights, is_weighed) =
                (Some(column.to_column(settings)?.into()), column.presence(settings)?);
        }
        if present.is_some() || is_weighed.is_some() {
            let text = "present(i) & present(i + rows) & is_weighed(i)";
            let kept = series!(text, present, is_weighed, rows).selection(rows, settings)?;
            for values in ends.iter_mut().chain(&mut weights) {
                *values = values.at(&kept, settings)?;
            }
            edges = kept.len();
        }
        Ok(Numbered { vertices, edges, ends, weights })
    }

    pub fn spelled(&self, vertex: usize) -> String {
        Term::literal(self.vertices.get(vertex), self.vertices.ty().clone()).to_string()
    }

    /// `source` is a literal.
    pub fn number_of(&self, source: &Term, algorithm: Algorithm) -> Result<usize> {
        let (sought, mut rest) = (source.as_literal().expect("it is one"), 0..self.vertices.len());
        while !rest.is_empty() {
            let middle = rest.start.midpoint(rest.end);
            match self.vertices.get(middle).order(sought) {
                Ordering::Less => rest.start = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => rest.end = middle,
            }
        }
        let name = algorithm.name();
        Err(Error::fault(format!("the source of `{name}`, {source}, is no vertex of its edges")))
    }

    /// Before repeated edges are summed, which could hide one.
    pub fn expect_no_negative(&self, settings: &Settings) -> Result<()> {
        let Some(weights) = &self.weights else { return Ok(()) };
        let is_bad = series!("weights(i) < 0.0 | weights(i) == 1.0 / 0.0", weights);
        let Some(at) = first_where(&is_bad, self.edges, settings)? else { return Ok(()) };
        let [from, to] = &self.ends;
        let [from, to] = code!("{from(at), to(at)}", from, to, at).fields(settings)?;
        let [from, to] = [from, to].map(|end| self.spelled(end.number() as usize));
        Err(Error::fault(format!(
            "weights have to be finite and not negative, but the edge from {from} to {to} has {}",
            weights.column().get(at)
        )))
    }

    /// With no weights, an edge that `repeats` is one of weight 1. A loop goes only one way.
    pub fn matrix(
        &self,
        repeats: &Monoid,
        goes_both_ways: bool,
        settings: &Settings,
    ) -> Result<Matrix> {
        let (edges, [mut rows, mut columns], mut weights) =
            (self.edges, self.ends.clone(), self.weights.clone());
        let mut count = edges;
        if goes_both_ways {
            let [from, to] = &self.ends;
            let turned = series!("from(i) != to(i)", from, to).selection(edges, settings)?;
            let both = |there: &Series, back: &Series| {
                series!(
                    "if(i < edges, there(i), back(turned(i - edges)))",
                    edges,
                    there,
                    back,
                    turned
                )
            };
            (rows, columns, count) = (both(from, to), both(to, from), edges + turned.len());
            weights = weights.map(|it| both(&it, &it).stored(count, settings)).transpose()?;
        }
        let (values, repeats) = match weights {
            Some(weights) => (Values::Stored(weights), repeats),
            None => (Values::Same(1.0f64.into()), &Monoid::ANY),
        };
        let (entries, vertices) = (Entries { count, rows, columns, values }, self.vertices.len());
        // SAFETY: an edge's ends are numbers of vertices, of which there are under 2^31.
        unsafe { entries.arranged((vertices, vertices), Some(repeats), settings) }.map(Matrix::from)
    }
}

/// The distinct ids, the number of each row's, and whether a row has one.
fn numbered(
    ids: &Arc<Vector>,
    settings: &Settings,
) -> Result<(Arc<Vector>, Series, Option<Series>)> {
    let (rows, is_key) = (ids.len(), SortedSet::can_hold(ids.ty()));
    let keys = if is_key { ids.clone() } else { ranks(ids, settings)? };
    let Ranked { set, places, present } = SortedSet::rank(&keys, settings)?;
    let has_dictionary =
        ids.ty().class() == Class::Bytes && matches!(ids.layout(), Layout::Coded { .. });
    if is_key && !has_dictionary {
        return Ok((set.vector().clone(), places, present));
    }
    // The set is not of ids, or may have strings that a filter has left in no row.
    let text = "let unheld = vecmerger[i32, last](map(rangeiter(0L, slots, 1L), |i| -1));
        result(for(rangeiter(0L, rows, 1L), unheld, |b, n, i|
            if(present(i), merge(b, {places(i), i32(i)}), b)))";
    let holders = code!(text, rows, slots = set.len(), places, present).vector(settings)?;
    let is_held = series!("holders(i) >= 0L", holders);
    let held = holders.gathered(&is_held.selection(set.len(), settings)?, settings)?;
    let vertices = Arc::new(ids.at(&held, settings)?).flat(settings)?;
    if held.len() == set.len() {
        return Ok((vertices, places, present));
    }
    let numbers = is_held.totals(Scalar::I32, set.len(), settings)?;
    let places = series!("i32(if(present(i), numbers(places(i)), 0L))", present, numbers, places);
    Ok((vertices, places.stored(rows, settings)?, present))
}

/// Integers in the order of ids that are too wide to be keys themselves.
fn ranks(ids: &Vector, settings: &Settings) -> Result<Arc<Vector>> {
    let table = Table::from_vectors(vec![("id".into(), ids.clone())])?;
    Ok(table.select([col("id").rank("dense", false)])?.whole(settings)?.columns()[0].clone())
}
