//! Files of one format as one table, with their columns matched by name.
//!
//! Every read passes through here, so this is where a problem gets its file's name, a decoder's
//! panic is caught, a changed file is noticed, and cancellation is heeded.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_buffer::MutableBuffer;
use spelter::{Cancel, Scalar, Settings};
use spelter_table::source::{Consumer, Limit, Part, Scan, Source, Statistics};
use spelter_table::storage::{Batch, Facts, Layout, Vector};
use spelter_table::{DataType, Field, Result, Value};

use crate::file::{self, Piece, TableFile};
use crate::guard::guarded;
use crate::input::Input;
use crate::partitions::PathColumn;
use crate::problem::{Problem, in_file, quoted};
use crate::reopen::Recipe;
use crate::widening;

#[derive(Clone)]
pub struct Files {
    recipe: Recipe,
    /// Which of how many stretches of the rows it has.
    share: (usize, usize),
    fields: Vec<Field>,
    members: Vec<Member>,
    statistics: Vec<OnceLock<Arc<Statistics>>>,
}

#[derive(Clone)]
struct Member {
    file: Arc<dyn TableFile>,
    /// One for each field of the table.
    origins: Vec<Origin>,
}

#[derive(Clone)]
enum Origin {
    Field(usize),
    /// A field of a narrower type than the table's, so that its statistics say nothing.
    Narrow(usize),
    Constant(Value),
}

/// Two columns of a file may have one name, so the count of those before it is part of its key.
fn keys(fields: &[Field]) -> Vec<(String, usize)> {
    let mut seen = HashMap::new();
    let key = |field: &Field| {
        let name = field.name.to_lowercase();
        let count = seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(0);
        (name, *count)
    };
    fields.iter().map(key).collect()
}

impl Files {
    /// With `by_union`, a column that a file lacks is null in its rows.
    pub fn new(recipe: Recipe, files: Vec<Arc<dyn TableFile>>, by_union: bool) -> Result<Files> {
        // Each field has with it the file that gave it its type.
        let (mut fields, mut positions) = (Vec::<(Field, usize)>::new(), HashMap::new());
        let mut members = Vec::<Member>::new();
        for file in files {
            let path = &file.input().path;
            let other = |member: usize| members[member].file.input().path.display();
            let hint = "give union_by_name=true to read it as nulls";
            let mut origins = vec![Origin::Constant(Value::Null); fields.len()];
            for (index, (field, key)) in file.fields().iter().zip(keys(file.fields())).enumerate() {
                let (position, name) = (*positions.entry(key).or_insert(fields.len()), &field.name);
                match fields.get_mut(position) {
                    None if by_union || members.is_empty() => {
                        fields.push((field.clone(), members.len()));
                        origins.push(Origin::Constant(Value::Null));
                    }
                    None => {
                        let (name, first) = (quoted(name), other(0));
                        let problem = format!("has a column {name} that {first} lacks; {hint}");
                        return Err(in_file(path, problem));
                    }
                    Some((known, giver)) if known.ty == DataType::Null => {
                        (known.ty, *giver) = (field.ty.clone(), members.len());
                    }
                    Some((known, giver)) if known.ty != field.ty && field.ty != DataType::Null => {
                        known.ty = widening::common(&known.ty, &field.ty).ok_or_else(|| {
                            let (name, giver) = (quoted(name), other(*giver));
                            let types = format!("{}, but in {giver} it is {}", field.ty, known.ty);
                            in_file(path, format!("column {name} is {types}"))
                        })?;
                    }
                    Some(_) => {}
                }
                origins[position] = Origin::Field(index);
            }
            let lacked = origins.iter().position(|origin| matches!(origin, Origin::Constant(_)));
            if let Some(lacked) = lacked.filter(|_| !by_union) {
                let (name, first) = (quoted(&fields[lacked].0.name), other(0));
                return Err(in_file(path, format!("has no column {name}, as {first} has; {hint}")));
            }
            for origin in &mut origins {
                if matches!(origin, Origin::Field(it) if file.fields()[*it].ty == DataType::Null) {
                    *origin = Origin::Constant(Value::Null);
                }
            }
            members.push(Member { file, origins });
        }
        for member in &mut members {
            member.origins.resize(fields.len(), Origin::Constant(Value::Null));
            for (origin, (field, _)) in member.origins.iter_mut().zip(&fields) {
                if let Origin::Field(own) = *origin
                    && member.file.fields()[own].ty != field.ty
                {
                    *origin = Origin::Narrow(own);
                }
            }
        }
        let statistics = vec![OnceLock::new(); fields.len()];
        Ok(Files {
            recipe,
            share: (0, 1),
            fields: fields.into_iter().map(|it| it.0).collect(),
            members,
            statistics,
        })
    }

    /// Does nothing if the files themselves have a column of that name.
    pub fn add(&mut self, column: PathColumn) {
        if !self.fields.iter().any(|field| field.name.eq_ignore_ascii_case(&column.field.name)) {
            self.fields.push(column.field);
            self.statistics.push(OnceLock::new());
            for (member, value) in self.members.iter_mut().zip(column.values) {
                member.origins.push(Origin::Constant(value));
            }
        }
    }

    /// For each file, its splits that are in this share. One goes to the share that has its middle.
    fn splits(&self) -> Vec<Range<usize>> {
        let all: Vec<Vec<u64>> = self.members.iter().map(|it| it.file.splits()).collect();
        let total = all.iter().flatten().map(|it| u128::from(*it) + 1).sum::<u128>();
        let ((number, count), mut before) = (self.share, 0);
        let mut share = |rows: &u64| {
            let (start, weight) = (before, u128::from(*rows) + 1);
            before += weight;
            ((start + weight / 2) * count as u128 / total) as usize
        };
        let own = |splits: &Vec<u64>| {
            let shares: Vec<usize> = splits.iter().map(&mut share).collect();
            shares.partition_point(|it| *it < number)..shares.partition_point(|it| *it <= number)
        };
        all.iter().map(own).collect()
    }

    /// Reads rows of the largest file only.
    fn estimate(&self, field: usize) -> Statistics {
        let largest = self.members.iter().max_by_key(|it| it.file.rows()).expect("there is a file");
        let Member { file, origins } = largest;
        let sampled = match origins[field] {
            // If the file is damaged, the scan will say so.
            Origin::Field(own) => guarded(&file.input().path, || file.clone().statistics(own)).ok(),
            Origin::Narrow(_) | Origin::Constant(_) => None,
        };
        let sampled = sampled.unwrap_or_else(|| largest.outline(field));
        if self.members.len() == 1 {
            return sampled;
        }
        let outlines: Vec<_> = self.members.iter().map(|member| member.outline(field)).collect();
        let ranges: Vec<_> =
            outlines.iter().flat_map(|it| &it.extremes).map(|(a, b)| (a, b)).collect();
        let is_sorted =
            sampled.is_sorted && ranges.len() == outlines.len() && file::ascends(&ranges);
        let (drawn, rows) = (file.rows().max(1) as f64, self.rows() as f64);
        let distinct = match origins[field] {
            Origin::Constant(_) => Some(ranges.chunk_by(|a, b| a == b).count().max(1) as f64),
            _ if is_sorted => sampled.distinct.map(|found| found * rows / drawn),
            _ => sampled.distinct.map(|found| file::distinct_in_all(found, drawn, rows)),
        };
        Statistics {
            may_be_null: outlines.iter().any(|outline| outline.may_be_null),
            is_unique: false,
            is_sorted,
            distinct,
            extremes: file::union(ranges.iter().copied()).or(sampled.extremes),
            sample: if sampled.is_sorted { Vec::new() } else { sampled.sample },
        }
    }
}

impl Member {
    fn outline(&self, field: usize) -> Statistics {
        match &self.origins[field] {
            Origin::Field(own) => guarded(&self.file.input().path, || Ok(self.file.outline(*own)))
                .unwrap_or_else(|_| Statistics::unknown()),
            Origin::Narrow(_) | Origin::Constant(Value::Null) => Statistics::unknown(),
            Origin::Constant(value) => Statistics {
                may_be_null: false,
                distinct: Some(1.0),
                extremes: Some((value.clone(), value.clone())),
                ..Statistics::unknown()
            },
        }
    }

    fn pieces(
        &self,
        fields: &[usize],
        limits: &[Limit],
        splits: Range<usize>,
        settings: &Settings,
    ) -> Result<Vec<Piece>> {
        let mut own_limits = Vec::new();
        for limit in limits {
            match &self.origins[limit.field] {
                Origin::Field(own) => own_limits.push(Limit { field: *own, ..limit.clone() }),
                Origin::Constant(it) if it.is_null() || file::excludes(limit, it, it) => {
                    return Ok(Vec::new());
                }
                Origin::Narrow(_) | Origin::Constant(_) => {}
            }
        }
        let own = |&field: &usize| match self.origins[field] {
            Origin::Field(own) | Origin::Narrow(own) => Some(own),
            Origin::Constant(_) => None,
        };
        let (path, fields) = (&self.file.input().path, fields.iter().filter_map(own).collect());
        let pieces = guarded(path, || {
            self.file.input().open()?;
            self.file.clone().pieces_of(splits, fields, &own_limits, settings)
        });
        pieces.map_err(|problem| in_file(path, problem))
    }
}

impl Source for Files {
    fn name(&self) -> String {
        self.recipe.name.clone()
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        let all = self.members.iter().fold(0u64, |rows, it| rows.saturating_add(it.file.rows()));
        all.div_ceil(self.share.1 as u64)
    }

    fn statistics(&self, field: usize) -> Arc<Statistics> {
        self.statistics[field].get_or_init(|| Arc::new(self.estimate(field))).clone()
    }

    fn scan(&self, fields: &[usize], limits: &[Limit], settings: &Settings) -> Result<Scan> {
        let mut parts = Vec::<Part>::new();
        for (member, splits) in self.members.iter().zip(self.splits()).filter(|it| !it.1.is_empty())
        {
            let filling = |&field: &usize| match &member.origins[field] {
                Origin::Field(_) => Filling::Read,
                Origin::Narrow(_) => Filling::Widened(self.fields[field].ty.clone()),
                Origin::Constant(value) => {
                    let ty = self.fields[field].ty.clone();
                    Filling::Repeated(Arc::new(Vector::from_values(
                        ty,
                        std::slice::from_ref(value),
                    )))
                }
            };
            let reading = Arc::new(Reading {
                input: member.file.input().clone(),
                fillings: fields.iter().map(filling).collect(),
                cancel: settings.cancel.clone(),
            });
            for piece in member.pieces(fields, limits, splits, settings)? {
                let reading = reading.clone();
                parts.push(Box::new(move |consumer: &mut Consumer| reading.feed(piece, consumer)));
            }
        }
        Ok(Scan::Stream(parts))
    }

    fn address(&self) -> Option<Result<String>> {
        let inputs = || self.members.iter().map(|it| it.file.input());
        inputs().all(Input::is_original).then(|| self.recipe.address(inputs()))
    }

    fn share(self: Arc<Self>, number: usize, count: usize) -> Option<Arc<dyn Source>> {
        Some(Arc::new(Files { share: (number, count), ..Arc::unwrap_or_clone(self) }))
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.recipe.name)
    }
}

/// One scan of one file.
struct Reading {
    input: Input,
    /// One for each wanted field.
    fillings: Vec<Filling>,
    cancel: Cancel,
}

enum Filling {
    Read,
    Widened(DataType),
    /// Of one value, which is not in the file.
    Repeated(Arc<Vector>),
}

impl Reading {
    fn feed(&self, piece: Piece, consumer: &mut Consumer) -> Result<()> {
        let path = &self.input.path;
        let opened = self.input.open().map_err(|problem| in_file(path, problem))?;
        // A change to the file is the likelier cause of any other problem.
        let blame = |problem| in_file(path, opened.check().err().unwrap_or(problem));
        let mut batches = guarded(path, || piece(opened.clone())).map_err(blame)?;
        while !self.cancel.is_cancelled() {
            let batch = guarded(path, &mut batches).map_err(blame)?;
            opened.check().map_err(blame)?;
            let Some(batch) = batch else { return Ok(()) };
            if !batch.is_empty() && consumer(self.completed(batch).map_err(blame)?)?.is_break() {
                return Ok(());
            }
        }
        Err(crate::parallel::cancelled())
    }

    fn completed(&self, batch: Batch) -> Result<Batch, Problem> {
        let mut read = batch.columns().iter().cloned();
        let mut next = || read.next().expect("a piece gives the fields that it is asked for");
        let column = |filling: &Filling| match filling {
            Filling::Read => Ok(next()),
            Filling::Widened(ty) => widening::widened(&next(), ty).map(Arc::new),
            Filling::Repeated(value) => Ok(Arc::new(repeated(value, batch.len()))),
        };
        Ok(Batch::new(batch.len(), self.fillings.iter().map(column).collect::<Result<_, _>>()?))
    }
}

fn repeated(value: &Arc<Vector>, rows: usize) -> Vector {
    assert_eq!(value.len(), 1);
    let codes = MutableBuffer::from_len_zeroed(rows).into();
    let layout = Layout::Coded { scalar: Scalar::U8, codes, base: 0, values: value.clone() };
    // SAFETY: there is a code for each row, and each names the only row of `value`.
    unsafe { Vector::from_raw_parts(value.ty().clone(), rows, layout, None, Facts::default()) }
}
