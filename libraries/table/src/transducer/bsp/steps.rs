//! Instances that are a kernel. It is called for some active instances at once, and each one's state
//! is kept here from one superstep to the next. Nothing that it gives is trusted.

use std::ops::Range;
use std::sync::Arc;

use spelter::ir::{Builder, BuilderType, CompileError, Function, Op, Value};
use spelter::{AnyLazy, Array, Column, Data, Fragment, Scalar, Settings, Sources, Type};

use super::{Instances, Outbox, Roster, Superstep, Vote};
use crate::storage::{Batch, Job, Vector};
use crate::transducer::kernel::{self, append_each, check_column, scalars, span_of};
use crate::transducer::{Argument, Kernel, Transducer};
use crate::{DataType, Error, Field, Result};

impl Kernel {
    /// `fragment` is one superstep of one instance. It takes:
    ///
    /// - that instance's `columns` of rows, and then a column for each field of its messages;
    /// - its state, a struct of scalars, which are 0 at first;
    /// - `{its address: i64, the instances: i64, the superstep: i64, whether all have halted: bool}`;
    /// - the arguments.
    ///
    /// It gives `{the i32 code of its vote, its state, vec[{address, fields..}], vec[{outputs..}]}`.
    pub fn of_step(
        fragment: &Fragment,
        columns: usize,
        arguments: Vec<Argument>,
    ) -> Result<Kernel> {
        let (name, result) = (fragment.name(), fragment.result_type());
        let params: Vec<&Type> = fragment.signature().map(|(_, ty)| ty).collect();
        let given = &params[..params.len().saturating_sub(arguments.len())];
        let context = Type::structure([I64, I64, I64, Scalar::Bool.into()]);
        let is_rows = |ty: &Type| ty.element().is_some_and(|row| !row.fields().is_empty());
        let fits = match (given.get(columns..), result.fields()) {
            (Some([.., state, bsp]), [vote, next, sent, rows]) => {
                (*bsp, *state, vote) == (&context, next, &I32) && is_rows(sent) && is_rows(rows)
            }
            _ => false,
        };
        if !fits {
            return Err(Error::query(format!(
                "`{name}` has to take its inputs, its messages, a state and a {context}, and to \
                 give an i32 vote, that state, and two vectors of structs"
            )));
        }
        let mut sources = Sources::default();
        let function = for_each_active(fragment, columns, given.len() - 2, &mut sources)?;
        let fragment = Fragment::from_translation(name, &sources.text(), function)?;
        Ok(Kernel::of_partitions(fragment, arguments))
    }

    /// A kernel that loops over instances itself takes these, and then its arguments:
    ///
    /// ```text
    /// bounds: vec[i32], inputs.., addresses: vec[i64], active: vec[i32], states: vec[S],
    /// mail: vec[i32], messages.., superstep: i64, is_done: bool
    /// ```
    ///
    /// `states`, and `mail`, which bounds the messages, go with `active`. It gives
    /// `{vec[{vote, S}], vec[{address, fields..}], vec[{instance: i32, outputs..}]}`.
    pub(in crate::transducer) fn check_step(&self, transducer: &Transducer) -> Result<()> {
        let (name, inputs, fields) =
            (transducer.name(), transducer.inputs(), transducer.messages());
        let params: Vec<&Type> = self.fragment.signature().map(|(_, ty)| ty).collect();
        if params.len() != inputs.len() + fields.len() + 7 + self.arguments.len() {
            let why = "needs a parameter for each input, and for each field of a message";
            return Err(Error::query(format!("`{name}` {why}")));
        }
        let state = self.state(transducer);
        if state.fields().is_empty() || state.fields().iter().any(|it| it.as_scalar().is_none()) {
            return Err(Error::query(format!("the state of `{name}` is no struct of scalars")));
        }
        let received = &params[inputs.len() + 5..][..fields.len()];
        let columns = inputs.iter().zip(&params[1..]).chain(fields.iter().zip(received));
        for (field, found) in columns {
            check_column(name, field, found.element())?;
        }
        let elements = received.iter().filter_map(|it| it.element().cloned());
        let sent = Type::vector(Type::structure([I64].into_iter().chain(elements)));
        let states = Type::vector(Type::structure([I32, state.clone()]));
        let row = match self.fragment.result_type().fields() {
            [next, letters, rows] if (next, letters) == (&states, &sent) => rows.element(),
            _ => return Err(Error::query(format!("`{name}` has to send a {sent}"))),
        };
        kernel::check_outputs(transducer, row)
    }

    fn state(&self, transducer: &Transducer) -> &Type {
        let (_, ty) =
            self.fragment.signature().nth(transducer.inputs().len() + 3).expect("counted");
        ty.element().unwrap_or(ty)
    }
}

const I32: Type = Type::Scalar(Scalar::I32);
const I64: Type = Type::Scalar(Scalar::I64);

/// The loop around one instance's step, whose parameter at `state` is its state.
fn for_each_active(
    fragment: &Fragment,
    columns: usize,
    state: usize,
    sources: &mut Sources,
) -> Result<Function, CompileError> {
    let (mut b, own) = (Builder::default(), fragment.signature().collect::<Vec<_>>());
    let passed = |b: &mut Builder, params: &[(&str, &Type)]| -> Result<Vec<Value>, CompileError> {
        params.iter().map(|(name, ty)| b.param(name, (*ty).clone())).collect()
    };
    let bounds = b.param("bounds", Type::vector(I32))?;
    let inputs = passed(&mut b, &own[..columns])?;
    let ids = b.param("addresses", Type::vector(I64))?;
    let active = b.param("active", Type::vector(I32))?;
    let states = b.param("states", Type::vector(own[state].1.clone()))?;
    let mail = b.param("mail", Type::vector(I32))?;
    let messages = passed(&mut b, &own[columns..state])?;
    let (superstep, is_done) = (b.param("superstep", I64)?, b.param("done", Scalar::Bool.into())?);
    let arguments = passed(&mut b, &own[state + 2..])?;
    let [_, next, sent, rows] = fragment.result_type().fields() else { unreachable!("checked") };
    let row = rows.element().map_or(&[][..], Type::fields).iter().cloned();
    let items = [
        Type::structure([I32, next.clone()]),
        sent.element().expect("it was checked").clone(),
        Type::structure([I32].into_iter().chain(row)),
    ];
    let appenders = items.map(|item| b.push(Op::New(BuilderType::Appender(item)), &[]));
    let appenders = appenders.into_iter().collect::<Result<Vec<_>, _>>()?;
    let (outs, count) = (b.push(Op::Struct, &appenders)?, b.push(Op::Len, &[ids])?);
    let outs = b.for_each(outs, &[active], |b, round| {
        let (outs, at, narrow) = (round[0], round[1], round[2]);
        let (instance, mut args) = (b.push(Op::Cast(Scalar::I64), &[narrow])?, Vec::new());
        for (columns, bounds, at) in [(&inputs, bounds, instance), (&messages, mail, at)] {
            let [start, len] = span_of(b, bounds, at)?;
            for &column in columns {
                args.push(b.push(Op::Slice, &[column, start, len])?);
            }
        }
        let id = b.push(Op::Lookup, &[ids, instance])?;
        args.push(b.push(Op::Lookup, &[states, at])?);
        args.push(b.push(Op::Struct, &[id, count, superstep, is_done])?);
        args.extend(&arguments);
        let given = fragment.copy_into(b, &args, sources)?;
        let given = (0..4).map(|at| b.field(given, at)).collect::<Result<Vec<_>, _>>()?;
        let outs = (0..3).map(|at| b.field(outs, at)).collect::<Result<Vec<_>, _>>()?;
        let next = b.push(Op::Struct, &given[..2])?;
        let outs = [
            b.push(Op::Merge, &[outs[0], next])?,
            append_each(b, outs[1], None, given[2])?,
            append_each(b, outs[2], Some(narrow), given[3])?,
        ];
        b.push(Op::Struct, &outs)
    })?;
    let mut results = Vec::new();
    for at in 0..3 {
        let out = b.field(outs, at)?;
        results.push(b.push(Op::Result, &[out])?);
    }
    let result = b.push(Op::Struct, &results)?;
    b.finish(result)
}

pub(super) struct Steps {
    kernel: Kernel,
    /// The parameters before `active`, and those after `is_done`.
    fixed: [Vec<AnyLazy<'static>>; 2],
    /// Whether the kernel takes each field of a message with nulls.
    takes_nulls: Vec<bool>,
    fields: Vec<Field>,
    /// The bytes of each part of the state, for all instances.
    states: Vec<(Scalar, Vec<u8>)>,
}

impl Steps {
    pub fn new(
        kernels: &[Kernel],
        roster: &Roster,
        job: &Job,
        settings: &Settings,
    ) -> Result<Steps> {
        let (transducer, fields) = (&roster.transducer, roster.held_fields());
        let (kernel, inputs) = Kernel::fitting(kernels, transducer, &roster.rows, settings)?;
        let ids =
            crate::order::shared(Scalar::I64, &roster.ids.scalars(Scalar::I64, job)?, roster.len());
        let before = [roster.bounds.clone().into()].into_iter().chain(inputs);
        let before = kernel::lazies(before.chain([ids.column().clone().into()]))?;
        let strings = roster.strings.as_ref().expect("a kernel's strings are ranked");
        let after = kernel::lazies(kernel.arguments(strings))?;
        let takes_nulls = kernel.takes_nulls().skip(transducer.inputs().len() + 4).collect();
        let mut states = Vec::new();
        for scalar in kernel.state(transducer).fields().iter().filter_map(Type::as_scalar) {
            // The next states are held beside these for a while.
            job.hold(2 * (roster.len() * scalar.bytes()) as u64)?;
            states.push((scalar, vec![0; roster.len() * scalar.bytes()]));
        }
        Ok(Steps { kernel: kernel.clone(), fixed: [before, after], takes_nulls, fields, states })
    }

    /// What a share of the active instances leaves, and their next states.
    fn run(
        &self,
        step: &Superstep,
        share: Range<usize>,
        messages: &[AnyLazy<'static>],
        settings: &Settings,
    ) -> Result<(Outbox, Array<'static>)> {
        let (active, transducer) = (&step.active()[share.clone()], &step.roster.transducer);
        let state = |(scalar, all): &(Scalar, Vec<u8>)| {
            let own = by_width!(scalar, gathered)(all, active);
            Array::Scalars(Column::shared(*scalar, Arc::new(own)))
        };
        let own = kernel::lazies([
            Column::from(active.to_vec()).into(),
            Data::Vector(Array::Structs(self.states.iter().map(state).collect())),
            Column::from(step.bounds()[share.start..=share.end].to_vec()).into(),
        ])?;
        let args = [&self.fixed[0][..], &own, messages, &self.fixed[1]].into_iter().flatten();
        let Data::Struct(results) = self.kernel.call(args, settings)? else { unreachable!() };
        let [next, sent, rows] = [0, 1, 2].map(|at| kernel::fields(&results[at]));
        let mut outbox = step.outbox();
        let codes: &[i32] = scalars(&next[0]).as_slice().expect("its type was checked");
        outbox.votes = codes.iter().map_while(|&code| Vote::of_code(code)).collect();
        if (outbox.votes.len(), codes.len()) != (active.len(), active.len()) {
            let name = transducer.name();
            return Err(Error::fault(format!("`{name}` has to vote 0, 1 or 2 in each superstep")));
        }
        let to = Vector::from_column(DataType::I64, scalars(&sent[0]).clone());
        let field = |(array, it): (_, &Field)| Arc::new(kernel::vector_of(array, it.ty.clone()));
        outbox.post(
            &to,
            Batch::new(to.len, sent[1..].iter().zip(&self.fields).map(field).collect()),
        )?;
        if !rows[0].is_empty() {
            let strings = step.roster.strings.as_ref().expect("a kernel's strings are ranked");
            let instances = scalars(&rows[0]).as_slice().expect("its type was checked").to_vec();
            let rows = strings.outputs(&rows[1..], transducer)?;
            outbox.emit(instances, transducer.outputs(), rows, settings)?;
        }
        Ok((outbox, next[1].clone()))
    }
}

impl Instances for Steps {
    fn step(&mut self, step: &Superstep, settings: &Settings) -> Result<Vec<Outbox>> {
        let columns = step.messages().columns.iter().zip(&self.takes_nulls);
        let columns = columns.map(|(column, &nulls)| kernel::data_of(column, nulls, settings));
        let mut shared = columns.collect::<Result<Vec<_>>>()?;
        shared.extend([(step.number() as i64).into(), step.is_done().into()]);
        let shared = kernel::lazies(shared)?;
        let results = step.in_shares(settings, |share, own| self.run(step, share, &shared, own))?;
        let (mut rest, mut outboxes) = (step.active(), Vec::new());
        for (outbox, states) in results {
            let active = rest.split_off(..states.len()).expect("they were counted");
            let Array::Structs(parts) = &states else { unreachable!("its type was checked") };
            for ((scalar, all), part) in self.states.iter_mut().zip(parts) {
                by_width!(scalar, scatter)(all, active, scalars(part).bytes());
            }
            outboxes.push(outbox);
        }
        Ok(outboxes)
    }
}

macro_rules! by_width {
    ($scalar:expr, $function:ident) => {
        match $scalar.bytes() {
            1 => $function::<1>,
            2 => $function::<2>,
            4 => $function::<4>,
            _ => $function::<8>,
        }
    };
}

use by_width;

fn gathered<const WIDTH: usize>(all: &[u8], instances: &[i32]) -> Vec<u8> {
    let (all, _) = all.as_chunks::<WIDTH>();
    instances.iter().map(|&it| all[it as usize]).collect::<Vec<_>>().into_flattened()
}

fn scatter<const WIDTH: usize>(all: &mut [u8], instances: &[i32], own: &[u8]) {
    let ((all, _), (own, _)) = (all.as_chunks_mut::<WIDTH>(), own.as_chunks::<WIDTH>());
    instances.iter().zip(own).for_each(|(&it, value)| all[it as usize] = *value);
}
