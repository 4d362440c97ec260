//! Window functions. Rows are arranged once, each function is worked out for their *places* in that
//! order, and its results go back to the order of the input.
//!
//! All loops are over places, so threads share them evenly whatever the sizes of the partitions.

use std::sync::Arc;

use spelter::{Scalar, Settings};

use super::arrangement::Arrangement;
use super::folds::Items;
use super::frames::{self, Frames};
use super::numbers::{Numbers, flags, vector};
use super::runs::Runs;
use super::{Input, computed, whole};
use crate::plan::{Fold, Frame, SortKey, WindowFunction};
use crate::series::Series;
use crate::storage::{Batch, Flags, Vector};
use crate::term::{Column, Term};
use crate::{DataType, Error, Result, Value};

/// The batch's columns, and then one for each function.
pub fn window(
    batch: &Batch,
    columns: &[Column],
    partition: &[Term],
    order: &[SortKey],
    functions: &[(Column, WindowFunction)],
    settings: &Settings,
) -> Result<Batch> {
    let input = Input { batch, columns, settings };
    let results = if batch.is_empty() {
        functions.iter().map(|(it, _)| Arc::new(Vector::from_values(it.ty.clone(), &[]))).collect()
    } else if let Some(folds) = whole::folds(order, functions) {
        whole::fold(input, partition, folds)?
    } else {
        let needs_peers = functions.iter().any(|(_, function)| needs_peers(function));
        let mut window = Window::new(input, partition, order, needs_peers)?;
        let results = functions.iter().map(|(column, it)| window.function(it, &column.ty));
        results.collect::<Result<_>>()?
    };
    Ok(Batch::new(batch.len, [batch.columns.clone(), results].concat()))
}

pub fn needs_peers(function: &WindowFunction) -> bool {
    use WindowFunction::*;
    match function {
        RowNumber | Ntile(_) | Lead { .. } => false,
        Rank | DenseRank | PercentRank | CumeDist => true,
        Nth { frame, .. } | Fold(_, frame) => frames::need_peers(frame),
    }
}

/// Each series here is indexed by place.
pub struct Window<'a> {
    pub input: Input<'a>,
    pub settings: &'a Settings,
    pub rows: usize,
    pub order: &'a [SortKey],
    pub arrangement: Arrangement,
    pub partitions: Runs,
    /// What functions share, made when the first asks for it.
    peers: Option<Runs>,
    numbers: Vec<(Term, Numbers)>,
    frames: Vec<(Frame, Frames)>,
    pub last_items: Option<(Fold, Frame, Items)>,
}

/// The places that a function may take its value from: all, or those where it is not null.
struct Sources {
    /// How many come before each place.
    before: Series,
    /// The place of each.
    place: Series,
}

impl<'a> Window<'a> {
    fn new(
        input: Input<'a>,
        partition: &[Term],
        order: &'a [SortKey],
        needs_peers: bool,
    ) -> Result<Window<'a>> {
        let (rows, settings) = (input.batch.len, input.settings);
        let (major, mut minor) = (input.major_keys(partition)?, input.minor_keys(order)?);
        while minor.pop_if(|key| !needs_peers && key.is_met()).is_some() {}
        let is_parted = !major.is_empty();
        let arrangement = Arrangement::new([major, minor].concat(), rows, settings)?;
        let partitions = match is_parted {
            true => Runs::new(&arrangement.starts_group(), rows, settings)?,
            false => Runs::one(rows),
        };
        let (peers, numbers, frames, last_items) = Default::default();
        Ok(Window {
            input,
            settings,
            rows,
            order,
            arrangement,
            partitions,
            peers,
            numbers,
            frames,
            last_items,
        })
    }

    pub fn peers(&mut self) -> Result<Runs> {
        if let Some(peers) = &self.peers {
            return Ok(peers.clone());
        }
        let peers = Runs::new(&self.arrangement.starts_tie(), self.rows, self.settings)?;
        Ok(self.peers.insert(peers).clone())
    }

    pub fn sorted(&self, term: &Term) -> Result<Arc<Vector>> {
        Ok(self.arrangement.sorted(&self.input.vector(term)?))
    }

    pub fn numbers(&mut self, term: &Term) -> Result<Numbers> {
        if let Some(value) = small_integer(term) {
            let constant = Numbers::integers(series!("value", value), None, self.rows);
            return Ok(Numbers { bounds: Some((value, value)), ..constant });
        }
        if let Some((_, numbers)) = self.numbers.iter().find(|(known, _)| known == term) {
            return Ok(numbers.clone());
        }
        let numbers = self.arrangement.numbers(&self.input.vector(term)?, self.settings)?;
        self.numbers.push((term.clone(), numbers.clone()));
        Ok(numbers)
    }

    /// Where the term is not null, unless it never is.
    pub fn valid(&self, values: &Arc<Vector>) -> Result<Option<Series>> {
        if !values.may_be_null() {
            return Ok(None);
        }
        let nulls = computed([values.clone()], |[value]| value.is_null(), self.settings)?;
        let nulls = self.arrangement.numbers(&nulls, self.settings)?.values;
        Ok(Some(series!("nulls(i) == 0L", nulls)))
    }

    pub fn frames(&mut self, frame: &Frame) -> Result<Frames> {
        if let Some((_, frames)) = self.frames.iter().find(|(known, _)| known == frame) {
            return Ok(frames.clone());
        }
        let frames = Frames::new(self, frame)?;
        self.frames.push((frame.clone(), frames.clone()));
        Ok(frames)
    }

    pub fn unsorted(&self, values: &Series, scalar: Scalar) -> Result<Series> {
        self.arrangement.unsorted(values, scalar, self.settings)
    }

    /// A column of the output, from its values at each place.
    pub fn output(
        &self,
        ty: &DataType,
        values: &Series,
        scalar: Scalar,
        valid: &Option<Series>,
    ) -> Result<Vector> {
        let values = vector(ty.clone(), &self.unsorted(values, scalar)?);
        Ok(Vector { valid: self.flags(valid)?, ..values })
    }

    /// Which rows of a column are not null, from which places are.
    pub fn flags(&self, valid: &Option<Series>) -> Result<Option<Flags>> {
        valid.as_ref().map(|valid| Ok(flags(&self.unsorted(valid, Scalar::Bool)?))).transpose()
    }

    /// A column of numbers from zero to that of the rows.
    pub fn counts(&self, ty: &DataType, counts: &Series, valid: &Option<Series>) -> Result<Vector> {
        let mut counts = self.output(ty, counts, Scalar::I32, valid)?;
        counts.facts.bounds = Some((0, self.rows as i128));
        Ok(counts)
    }

    /// For each row, the one of `values` that its place names, or null if that is negative. It also
    /// gives those names in the order of rows.
    pub fn picked(&self, values: &Arc<Vector>, names: &Series) -> Result<(Arc<Vector>, Series)> {
        let names = self.unsorted(names, Scalar::I32)?;
        let valid = series!("names(i) >= 0L", names).stored(self.rows, self.settings)?;
        let positions = Vector { valid: Some(flags(&valid)), ..vector(DataType::I64, &names) };
        Ok((Arc::new(values.take(&positions)), names))
    }

    fn function(&mut self, function: &WindowFunction, ty: &DataType) -> Result<Arc<Vector>> {
        let Runs { start, end, .. } = self.partitions.clone();
        let result = match function {
            WindowFunction::RowNumber => {
                self.counts(ty, &series!("i - start(i) + 1L", start), &None)
            }
            WindowFunction::Rank => {
                let rank = series!("first(i) - start(i) + 1L", start, first = self.peers()?.start);
                self.counts(ty, &rank, &None)
            }
            WindowFunction::DenseRank => {
                let rank = series!("id(i) - id(start(i)) + 1L", start, id = self.peers()?.id);
                self.counts(ty, &rank, &None)
            }
            WindowFunction::PercentRank => {
                let text = "f64(first(i) - start(i)) / f64(max(end(i) - start(i) - 1L, 1L))";
                let share = series!(text, start, end, first = self.peers()?.start);
                self.output(ty, &share, Scalar::F64, &None)
            }
            WindowFunction::CumeDist => {
                let text = "f64(past(i) - start(i)) / f64(end(i) - start(i))";
                let share = series!(text, start, end, past = self.peers()?.end);
                self.output(ty, &share, Scalar::F64, &None)
            }
            WindowFunction::Ntile(tiles) => self.ntile(tiles, ty),
            WindowFunction::Lead { value, offset, default, ignores_nulls } => {
                return self.lead(value, offset, default, *ignores_nulls);
            }
            WindowFunction::Nth { value, n, from_last, ignores_nulls, frame } => {
                return self.nth(value, n, *from_last, *ignores_nulls, frame);
            }
            WindowFunction::Fold(fold, frame) => return self.fold(fold, frame, ty),
        };
        result.map(Arc::new)
    }

    /// The first tiles have one row more than the others.
    fn ntile(&mut self, term: &Term, ty: &DataType) -> Result<Vector> {
        let tiles = self.numbers(term)?;
        if let Some((least @ ..=0, _)) = tiles.extremes(self.settings)? {
            let message = format!("ntile takes a number above zero, not {least}");
            return Err(Error::fault(message).at(term.place()));
        }
        let text = "let size = end(i) - start(i);
            let count = max(min(tiles(i), size), 1L);
            let small = size / count;
            let large_tiles = size - small * count;
            let row = i - start(i);
            let is_in_large = row < large_tiles * (small + 1L);
            select(is_in_large, row, row - large_tiles) / (small + i64(is_in_large)) + 1L";
        let Runs { start, end, .. } = &self.partitions;
        self.counts(ty, &series!(text, start, end, tiles = tiles.values), &tiles.valid)
    }

    fn sources(&self, values: &Arc<Vector>, ignores_nulls: bool) -> Result<Sources> {
        let Some(valid) = (if ignores_nulls { self.valid(values)? } else { None }) else {
            return Ok(Sources { before: series!("i"), place: series!("i") });
        };
        Ok(Sources {
            before: valid.totals(Scalar::I32, self.rows, self.settings)?,
            place: valid.selection(self.rows, self.settings)?,
        })
    }

    fn lead(
        &mut self,
        value: &Term,
        offset: &Term,
        default: &Term,
        ignores_nulls: bool,
    ) -> Result<Arc<Vector>> {
        const MISSED: i64 = -1;
        let values = self.input.vector(value)?;
        let Sources { before, place } = self.sources(&values, ignores_nulls)?;
        let Numbers { values: offset, valid, .. } = self.numbers(offset)?;
        let text = "let step = max(min(offset(i), rows), -rows);
            let source = select(step > 0L, before(i + 1L) - 1L, before(i)) + step;
            let is_found = source >= before(start(i)) & source < before(end(i));
            if(valid(i),
                if(is_found | step == 0L, order(if(step == 0L, i, place(source))), missed),
                missed - 1L)";
        let (Runs { start, end, .. }, order) = (&self.partitions, self.arrangement.order());
        let (rows, missed) = (self.rows, MISSED);
        let names = series!(text, offset, valid, before, place, start, end, order, rows, missed);
        let (found, names) = self.picked(&values, &names)?;
        if default.as_literal() == Some(&Value::Null) {
            return Ok(found);
        }
        let added = [found, Arc::new(vector(DataType::I64, &names))];
        let [value, name] = added.each_ref().map(|it| Column::new("lead", it.ty.clone()));
        let is_missed = name.term().same(Term::integer(MISSED));
        let term = is_missed.negated().choose(value.term(), default.clone());
        let batch = Batch::new(rows, [&self.input.batch.columns[..], &added].concat());
        let columns = [self.input.columns, &[value, name]].concat();
        Input { batch: &batch, columns: &columns, settings: self.settings }.vector(&term)
    }

    fn nth(
        &mut self,
        value: &Term,
        n: &Term,
        from_last: bool,
        ignores_nulls: bool,
        frame: &Frame,
    ) -> Result<Arc<Vector>> {
        let values = self.input.vector(value)?;
        let Sources { before, place } = self.sources(&values, ignores_nulls)?;
        let (Frames { from, to, .. }, Numbers { values: n, valid, .. }) =
            (self.frames(frame)?, self.numbers(n)?);
        let text = "let first = before(from(i));
            let past = before(to(i));
            let source = select(from_last, past - n(i), first + n(i) - 1L);
            if(valid(i) & n(i) > 0L & n(i) <= past - first, order(place(source)), -1L)";
        let order = self.arrangement.order();
        let names = series!(text, n, valid, before, place, from, to, order, from_last);
        Ok(self.picked(&values, &names)?.0)
    }
}

pub fn small_integer(term: &Term) -> Option<i64> {
    term.as_literal()?.as_integer()?.try_into().ok()
}
