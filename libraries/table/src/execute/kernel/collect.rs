//! The list monoid: each row that passes is appended to the result's columns, in order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_buffer::Buffer;
use spelter::ir::{BuilderType, Value};
use spelter::{Array, Data, MergeOp, Scalar, Settings, Type};

use super::Emitter;
use super::cell::{Cell, Held, width_for};
use super::phases::Sink;
use crate::execute::schedule::Schedule;
use crate::storage::{Batch, Facts, Flags, Layout, Owner, Vector};
use crate::{DataType, Result};

/// A processor reads ahead in only so many columns, and has registers for the places of as few.
const COLUMNS_AT_ONCE: usize = 4;

/// How an output is to be held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::execute) enum Form {
    /// As cheaply as may be: what is in another vector stays there, and only its row is kept.
    Late,
    /// Not coded.
    Flat,
    /// As Arrow holds it, if it is a number.
    Typed,
    /// In the one layout that [its type has](crate::execute::steady), whatever its values.
    Steady,
}

/// The values that a row stores, each once.
#[derive(Default)]
pub(super) struct Fields(pub Vec<Value>);

impl Fields {
    pub fn add(&mut self, value: Value) -> usize {
        self.0.iter().rposition(|&known| known == value).unwrap_or_else(|| {
            self.0.push(value);
            self.0.len() - 1
        })
    }
}

/// Where an output is among a row's fields: its words, and whether it is not null.
pub(super) type Stored = ([usize; 2], Option<usize>, Held);

/// Gives a column for each output of the schedule.
pub(in crate::execute) fn collect(
    schedule: &mut Schedule,
    forms: &[Form],
    settings: &Settings,
) -> Result<Batch> {
    if forms.len() <= 2 * COLUMNS_AT_ONCE || !schedule.filters_are_cheap() {
        return collect_all(schedule, forms, settings);
    }
    let (outputs, mut columns) = (std::mem::take(&mut schedule.outputs), Vec::new());
    for (terms, forms) in outputs.chunks(COLUMNS_AT_ONCE).zip(forms.chunks(COLUMNS_AT_ONCE)) {
        schedule.outputs = terms.to_vec();
        columns.extend(collect_all(schedule, forms, settings)?.columns);
    }
    schedule.outputs = outputs;
    Ok(Batch::new(columns[0].len, columns))
}

fn collect_all(schedule: &Schedule, forms: &[Form], settings: &Settings) -> Result<Batch> {
    let mut emitter = Emitter::begin(schedule, settings);
    let (sink, stored) = emitter.list(forms);
    let (data, owners) = emitter.end(vec![sink], |_, results| results[0], settings)?;
    Ok(listed(schedule, &stored, data, &owners.into()))
}

/// The rows that a run of a [list](Emitter::list) gave.
pub(super) fn listed(
    schedule: &Schedule,
    stored: &[Stored],
    data: Data<'static>,
    owners: &Arc<[Owner]>,
) -> Batch {
    let rows = match data {
        Data::Scalar(count) => return Batch::new(count.as_integer() as usize, Vec::new()),
        Data::Vector(rows) => rows,
        Data::Struct(_) => unreachable!("it is the result of one builder"),
    };
    let len = rows.len();
    let Array::Structs(columns) = rows else { unreachable!("rows are structs") };
    let buffers: Vec<(Scalar, Buffer)> = columns.into_iter().map(buffer_of).collect();
    let vector = |(term, (words, valid, held)): (&crate::term::Term, &Stored)| {
        let [(scalar, first), (_, second)] = words.map(|word| buffers[word].clone());
        let (layout, bounds) = match held {
            Held::Bool(_) => (Layout::Bools(Flags::Bytes(first)), None),
            Held::Float(_) => (Layout::Numbers { scalar, buffer: first, base: 0 }, None),
            Held::Integer(it) if words[0] == words[1] => {
                (Layout::Numbers { scalar, buffer: first, base: 0 }, Some(it.bounds()))
            }
            Held::Integer(it) => {
                (Layout::Halves { low: first, high: second, stride: 1 }, Some(it.bounds()))
            }
            Held::Bytes { length, .. } => (
                Layout::Spans { addresses: first, lengths: second, owners: owners.clone() },
                Some(length.bounds()),
            ),
            Held::Coded(_, values) => {
                let (bounds, values) = (values.facts.bounds, values.clone());
                (Layout::Coded { scalar, codes: first, base: 0, values }, bounds)
            }
        };
        let valid = valid.map(|valid| &buffers[valid].1).filter(|flags| flags.contains(&0));
        let facts = Facts { bounds, ..schedule.order_facts(term) };
        Arc::new(Vector {
            ty: term.ty().clone(),
            len,
            layout,
            valid: valid.cloned().map(Flags::Bytes),
            facts,
        })
    };
    Batch::new(len, schedule.outputs.iter().zip(stored).map(vector).collect())
}

/// The memory that a run wrote, with no copy.
pub(super) fn buffer_of(column: Array<'static>) -> (Scalar, Buffer) {
    struct Written(spelter::Column<'static>);

    impl AsRef<[u8]> for Written {
        fn as_ref(&self) -> &[u8] {
            self.0.bytes()
        }
    }

    let Array::Scalars(column) = column else { unreachable!("a field is a scalar") };
    match column.is_empty() {
        true => (column.scalar(), Buffer::from_vec(Vec::<u64>::new())),
        false => (column.scalar(), bytes::Bytes::from_owner(Written(column)).into()),
    }
}

impl Emitter<'_> {
    /// The builder that takes each row's outputs.
    pub(super) fn list(&mut self, forms: &[Form]) -> (Sink, Vec<Stored>) {
        let (mut fields, mut stored) = (Fields::default(), Vec::new());
        for (term, &form) in self.schedule.outputs.iter().zip(forms) {
            let cell = self.cell(term);
            let cell = self.in_form(cell, term.ty(), form);
            self.raise(cell.fault);
            let words = match cell.held {
                Held::Bytes { address, length } => {
                    self.host.0.keeps_texts.store(true, Relaxed);
                    [address, self.draft.cast(length.value, Scalar::I64)]
                }
                _ if self.draft.ty(cell.value()) == Type::I128 => self.halved(cell.value()),
                _ => [cell.value(); 2],
            };
            stored.push((
                words.map(|word| fields.add(word)),
                cell.valid.map(|valid| fields.add(valid)),
                cell.held,
            ));
        }
        let sink = if fields.0.is_empty() {
            (BuilderType::Merger(Type::I64, MergeOp::Add.into()), self.draft.constant(1i64))
        } else {
            let row = self.draft.structure(&fields.0);
            (BuilderType::Appender(self.draft.ty(row)), row)
        };
        (sink, stored)
    }

    fn in_form(&mut self, cell: Cell, ty: &DataType, form: Form) -> Cell {
        let is_number = !matches!(ty.class(), crate::Class::Bytes | crate::Class::Opaque);
        if form == Form::Late
            || form == Form::Typed && !is_number
            || form == Form::Steady && ty.class() == crate::Class::Opaque
        {
            return cell;
        }
        let mut cell = self.resolve(cell);
        if let (Held::Integer(integer), Form::Steady) = (&mut cell.held, form) {
            integer.value = self.draft.cast_to(integer.value, &width_for(ty.bounds()));
        }
        if let (Held::Integer(integer), Form::Typed) = (&mut cell.held, form) {
            let own = match ty {
                DataType::Integer(scalar) => (*scalar).into(),
                _ if width_for(ty.bounds()) == Type::I128 => return cell,
                _ => width_for(ty.bounds()),
            };
            integer.value = self.draft.cast_to(integer.value, &own);
        }
        cell
    }
}
