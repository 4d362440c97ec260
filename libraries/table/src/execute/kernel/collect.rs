//! The list monoid: each row that passes is appended to the result's columns, in order.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_buffer::Buffer;
use spelter::ir::{BuilderType, Value};
use spelter::{Array, Data, MergeOp, Scalar, Settings, Type};

use super::Emitter;
use super::cell::{Cell, Held, width_for};
use crate::execute::schedule::Schedule;
use crate::storage::{Batch, Facts, Flags, Layout, Owner, Vector};
use crate::{DataType, Result};

/// How an output is to be held.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::execute) enum Form {
    /// As cheaply as may be: what is in another vector stays there, and only its row is kept.
    Late,
    /// Not coded.
    Flat,
    /// As Arrow holds it, if it is a number.
    Typed,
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

/// Gives a column for each output of the schedule.
pub(in crate::execute) fn collect(
    schedule: &Schedule,
    forms: &[Form],
    settings: &Settings,
) -> Result<Batch> {
    let (mut emitter, mut fields) = (Emitter::begin(schedule, settings), Fields::default());
    let mut stored = Vec::new();
    for (term, &form) in schedule.outputs.iter().zip(forms) {
        let cell = emitter.cell(term);
        let cell = emitter.in_form(cell, term.ty(), form);
        emitter.raise(cell.fault);
        let words = match cell.held {
            Held::Bytes { address, length } => {
                emitter.host.0.keeps_texts.store(true, Relaxed);
                [address, emitter.draft.cast(length.value, Scalar::I64)]
            }
            _ if emitter.draft.ty(cell.value()) == Type::I128 => emitter.halved(cell.value()),
            _ => [cell.value(); 2],
        };
        stored.push((
            words.map(|word| fields.add(word)),
            cell.valid.map(|valid| fields.add(valid)),
            cell.held,
        ));
    }
    let sink = if fields.0.is_empty() {
        (BuilderType::Merger(Type::I64, MergeOp::Add.into()), emitter.draft.constant(1i64))
    } else {
        let row = emitter.draft.structure(&fields.0);
        (BuilderType::Appender(emitter.draft.ty(row)), row)
    };
    let (data, owners) = emitter.end(vec![sink], |_, results| results[0], settings)?;
    let rows = match data {
        Data::Scalar(count) => return Ok(Batch::new(count.as_integer() as usize, Vec::new())),
        Data::Vector(rows) => rows,
        Data::Struct(_) => unreachable!("it is the result of one builder"),
    };
    let (len, owners) = (rows.len(), Arc::<[Owner]>::from(owners));
    let Array::Structs(columns) = rows else { unreachable!("rows are structs") };
    let buffers: Vec<(Scalar, Buffer)> = columns.into_iter().map(buffer_of).collect();
    let vector =
        |(term, (words, valid, held)): (&crate::term::Term, ([usize; 2], Option<usize>, Held))| {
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
                    let bounds = values.facts.bounds;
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
    Ok(Batch::new(len, schedule.outputs.iter().zip(stored).map(vector).collect()))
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
    fn in_form(&mut self, cell: Cell, ty: &DataType, form: Form) -> Cell {
        let is_number = !matches!(ty.class(), crate::Class::Bytes | crate::Class::Opaque);
        if form == Form::Late || form == Form::Typed && !is_number {
            return cell;
        }
        let mut cell = self.resolve(cell);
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
