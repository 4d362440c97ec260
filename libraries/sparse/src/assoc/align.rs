//! Lining up the keys of two arrays, and dropping the keys that have no entries.
//!
//! Keys are in order, so entries keep their order under new numbers, and nothing is sorted again.
//! A matrix whose numbers stay as they are is not touched, and so stays lazy.

use spelter::{Scalar, Settings};
use spelter_table::series::Series;
use spelter_table::storage::{Ranked, SortedSet};

use super::items::{comparable, of_one_type};
use super::{AXES, Keyed};
use crate::{Compressed, Index, Matrix, Operator, Pattern, Result, TypedOperator};

/// With this many times more keys than entries, sorting the entries is quicker than marking keys.
const FEW_ENTRIES: usize = 32;

/// New numbers for the rows or the columns. Both lists are stored and rise.
struct Move {
    /// The old numbers of those that stay, unless all do.
    kept: Option<Series>,
    /// The new number of each that stays, which is below `extent`.
    places: Series,
    extent: usize,
}

impl Move {
    /// From `own` to `target`, unless they have the same keys.
    fn onto(
        own: &SortedSet,
        target: &SortedSet,
        what: &str,
        settings: &Settings,
    ) -> Result<Option<Move>> {
        if own.is(target) {
            return Ok(None);
        }
        let [own, target] = comparable([own, target], what, settings)?;
        let [kept, places] = own.shared(&target, settings)?;
        let (kept, extent) = (Some(kept).filter(|it| it.len() < own.len()), target.len());
        Ok((kept.is_some() || own.len() < extent).then_some(Move { kept, places, extent }))
    }

    /// For each of the `old` numbers, the new one or else -1.
    fn table(&self, old: usize, settings: &Settings) -> Result<Series> {
        let Some(kept) = &self.kept else { return Ok(self.places.clone()) };
        // SAFETY: the kept numbers rise, and are below `old`.
        unsafe { series!("-1").patched(Scalar::I32, old, (kept, &self.places), settings) }
    }
}

fn moved(
    matrix: &Matrix,
    [rows, columns]: [Option<Move>; 2],
    settings: &Settings,
) -> Result<Matrix> {
    if rows.is_none() && columns.is_none() {
        return Ok(matrix.clone());
    }
    let (mut matrix, width) = (matrix.clone(), matrix.shape().1);
    if let Some(Move { kept: Some(kept), .. }) = &rows {
        matrix = matrix.extract(&Index::List(kept.column().clone()), &Index::All)?;
    }
    let table = columns.as_ref().map(|it| it.table(width, settings)).transpose()?;
    if let (Some(Move { kept: Some(_), .. }), Some(table)) = (&columns, &table) {
        let function = code!("table(c) >= 0L", table).function("a, b, c");
        let test =
            TypedOperator { function, result: Scalar::Bool, reads: vec![false, false, true] };
        matrix = matrix.select_at(&Operator::new("shared keys", move |_| Ok(test.clone())))?;
    }
    let matrix = matrix.compressed(settings)?;
    let mut starts = matrix.pattern().starts().clone();
    if let Some(Move { places, extent, .. }) = &rows {
        let lengths = series!("starts(i + 1L) - starts(i)", starts);
        // SAFETY: the places rise, and are below the extent.
        let spread =
            unsafe { series!("0").patched(Scalar::I32, *extent, (places, &lengths), settings) }?;
        starts = spread.totals(Scalar::I64, *extent, settings)?;
    }
    let columns = table.as_ref().zip(columns.map(|it| it.extent));
    // SAFETY: the rows keep their order and lengths. Each column that is left has a new number of
    // its own, and those rise.
    unsafe { renumbered(&matrix, starts, columns, settings) }
}

/// The same entries under other `starts`, and perhaps with a table of new columns and their extent.
///
/// # Safety
/// The starts differ from the matrix's only in empty rows. The table gives rising numbers within the
/// extent to the columns that have entries.
unsafe fn renumbered(
    matrix: &Compressed,
    starts: Series,
    columns: Option<(&Series, usize)>,
    settings: &Settings,
) -> Result<Matrix> {
    let own = matrix.pattern();
    let (indices, width) = match columns {
        Some((table, extent)) => (table.gathered(own.indices(), settings)?, extent),
        None => (own.indices().clone(), own.columns()),
    };
    // SAFETY: by this function's contract.
    let pattern = unsafe { Pattern::new(width, starts, indices, own.is_sorted()) };
    Ok(Compressed::new(pattern, matrix.values().clone()).into())
}

/// Whether each number below `extent` is among the first `count` of `numbers`.
fn marks(numbers: &Series, count: usize, extent: usize, settings: &Settings) -> Result<Series> {
    let text = "let none = vecmerger[bool, last](map(rangeiter(0L, extent, 1L), |i| false));
        result(for(rangeiter(0L, count, 1L), none, |b, n, i| merge(b, {numbers(i), true})))";
    code!(text, numbers, count, extent).vector(settings)
}

/// The values that are in some row.
pub(super) fn in_use(ranked: &Ranked, settings: &Settings) -> Result<SortedSet> {
    let Ranked { set, places, present } = ranked;
    if places.len() <= 1 {
        return Ok(set.clone());
    }
    let numbers =
        series!("select(present(i), places(i), spare)", present, places, spare = set.len());
    let used =
        marks(&numbers, places.len(), set.len() + 1, settings)?.selection(set.len(), settings)?;
    if used.len() == set.len() { Ok(set.clone()) } else { set.subset(&used, settings) }
}

impl Keyed {
    pub(super) fn tightened(self, settings: &Settings) -> Result<Keyed> {
        let mut matrix = self.matrix.compressed(settings)?;
        let ([mut rows, mut columns], count) = (self.keys, matrix.pattern().entries());
        if count * FEW_ENTRIES < columns.len() {
            let (own, ty) = (matrix.pattern(), spelter_table::DataType::I32);
            let indices =
                spelter_table::storage::Vector::from_column(ty, own.indices().column().clone());
            let Ranked { set: used, places, .. } = SortedSet::rank(&indices.into(), settings)?;
            columns = columns.subset(&used.vector().to_column(settings)?.into(), settings)?;
            // SAFETY: the ranks of the columns, which are `i32`, keep their order and differences.
            let pattern =
                unsafe { Pattern::new(used.len(), own.starts().clone(), places, own.is_sorted()) };
            matrix = Compressed::new(pattern, matrix.values().clone());
        }
        let (mut starts, mut table) = (matrix.pattern().starts().clone(), None);
        let is_filled = series!("starts(i) < starts(i + 1L)", starts);
        if !is_filled.holds(rows.len(), settings)? {
            let kept = is_filled.selection(rows.len(), settings)?;
            let text = "if(i < filled, starts(kept(i)), count)";
            starts = series!(text, starts, kept, filled = kept.len(), count)
                .stored(kept.len() + 1, settings)?;
            rows = rows.subset(&kept, settings)?;
        }
        let is_used = marks(matrix.pattern().indices(), count, columns.len(), settings)?;
        if !is_used.holds(columns.len(), settings)? {
            table = Some(is_used.totals(Scalar::I32, columns.len(), settings)?);
            columns = columns.subset(&is_used.selection(columns.len(), settings)?, settings)?;
        }
        let matrix = match (rows.len(), columns.len()) {
            shape if shape == matrix.shape() => matrix.into(),
            // SAFETY: only empty rows are left out, and the table counts the used columns before each.
            (_, width) => unsafe {
                renumbered(&matrix, starts, table.as_ref().map(|it| (it, width)), settings)
            }?,
        };
        Ok(Keyed { keys: [rows, columns], matrix, ..self })
    }

    /// Both with the keys of either.
    pub(super) fn united(&self, other: &Keyed, settings: &Settings) -> Result<[Keyed; 2]> {
        let (mut keys, mut moves) = (self.keys.clone(), [[None, None], [None, None]]);
        for (axis, name) in AXES.iter().enumerate() {
            let sets = [&self.keys[axis], &other.keys[axis]];
            let [own, theirs] = of_one_type(sets, &format!("{name} keys"), settings)?;
            let (all, places) = own.union(&theirs, settings)?;
            for (moves, places) in moves.iter_mut().zip(places) {
                moves[axis] = places.map(|places| Move { kept: None, places, extent: all.len() });
            }
            keys[axis] = all;
        }
        let ([own, theirs], keeps_zeros) = (moves, self.keeps_zeros || other.keeps_zeros);
        let made = |it: &Keyed, moves| -> Result<Keyed> {
            Ok(Keyed {
                keys: keys.clone(),
                keeps_zeros,
                ..it.with_entries(moved(&it.matrix, moves, settings)?)
            })
        };
        Ok([made(self, own)?, made(other, theirs)?])
    }

    /// Its entries that have a place among the other's keys, under those.
    pub(super) fn within(&self, other: &Keyed, settings: &Settings) -> Result<Keyed> {
        let onto = |axis: usize| {
            Move::onto(
                &self.keys[axis],
                &other.keys[axis],
                &format!("{} keys", AXES[axis]),
                settings,
            )
        };
        let matrix = moved(&self.matrix, [onto(0)?, onto(1)?], settings)?;
        Ok(Keyed { keys: other.keys.clone(), ..self.with_entries(matrix) })
    }

    /// Both with keys that include those that they share. The larger stays as it is.
    pub(super) fn overlaid(&self, other: &Keyed, settings: &Settings) -> Result<[Keyed; 2]> {
        let size = |it: &Keyed| it.keys[0].len() + it.keys[1].len();
        let both = match size(self) < size(other) {
            true => [self.within(other, settings)?, other.clone()],
            false => [self.clone(), other.within(self, settings)?],
        };
        Ok(both.map(|it| Keyed { keeps_zeros: self.keeps_zeros || other.keeps_zeros, ..it }))
    }

    /// The numbers of both, with the first's columns lined up with the second's rows.
    pub(super) fn chained(&self, other: &Keyed, settings: &Settings) -> Result<[Matrix; 2]> {
        let (left, right) = (self.numbers()?, other.numbers()?);
        let (inner, what) = ([&self.keys[1], &other.keys[0]], "inner keys");
        if inner[0].is(inner[1]) {
            return Ok([left, right]);
        }
        // The one with fewer entries is moved. For the other, what has been derived stays in use.
        if left.count(settings)? < right.count(settings)? {
            let columns = Move::onto(inner[0], inner[1], what, settings)?;
            return Ok([moved(&left, [None, columns], settings)?, right]);
        }
        let rows = Move::onto(inner[1], inner[0], what, settings)?;
        Ok([left, moved(&right, [rows, None], settings)?])
    }
}
