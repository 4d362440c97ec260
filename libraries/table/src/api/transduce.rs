//! Transducers on tables.

use super::bind::{Binder, Context};
use super::verbs::{listed, outputs};
use super::{Expr, IntoColumn, SortBy, Table, col};
use crate::term::Column;
use crate::transducer::Constant;
use crate::{DataType, Result, Transducer, Value};

/// A transducer, and how it is to be given a table's rows.
#[derive(Clone)]
pub struct Call {
    transducer: Transducer,
    inputs: Vec<Expr>,
    partition: Vec<Expr>,
    order: Vec<SortBy>,
    constants: Vec<Constant>,
}

impl Transducer {
    /// A call on the columns that have the names of its inputs, as one partition in their own order.
    pub fn call(&self) -> Call {
        let inputs = self.inputs().iter().map(|field| col(field.name.clone())).collect();
        let (partition, order, constants) = Default::default();
        Call { transducer: self.clone(), inputs, partition, order, constants }
    }
}

impl Call {
    /// Has it read these, one for each input.
    pub fn on(self, inputs: impl IntoIterator<Item = impl IntoColumn>) -> Call {
        Call { inputs: listed(inputs), ..self }
    }

    pub fn partition_by(self, keys: impl IntoIterator<Item = impl IntoColumn>) -> Call {
        Call { partition: listed(keys), ..self }
    }

    /// Rows with equal keys keep their order.
    pub fn order_by(self, keys: impl IntoIterator<Item = impl Into<SortBy>>) -> Call {
        Call { order: keys.into_iter().map(Into::into).collect(), ..self }
    }

    pub fn constant(mut self, name: &str, value: Value, ty: DataType) -> Call {
        self.constants.push((Some(name.into()), value, ty));
        self
    }

    /// The rows of a transducer that has no inputs.
    pub fn table(&self) -> Result<Table> {
        Table::checked(self.transducer.apply(None, vec![], vec![], vec![], &self.constants)?)
    }
}

impl Table {
    /// The partition's keys, but for any that has the name of an output, and then the outputs.
    /// Partitions come in the order of their keys, with nulls last.
    pub fn transduce(&self, call: &Call) -> Result<Table> {
        let (mut binder, context) = (Binder::new(self), &mut Context::default());
        let args = binder.terms(&call.inputs, context)?;
        let keys = binder.named(&call.partition, context)?.into_iter();
        let keys: Vec<_> =
            keys.map(|(name, key)| (Column::new(name, key.ty().clone()), key)).collect();
        let (order, directions): (Vec<_>, Vec<_>) =
            call.order.iter().map(|it| (it.key.clone(), it.direction)).unzip();
        let (order, count) = (binder.sort_keys(&order, &directions, context)?, keys.len());
        let plan =
            call.transducer.apply(Some(binder.rows()), args, keys, order, &call.constants)?;
        let (keys, given) = plan.columns().split_at(count);
        let shown =
            keys.iter().filter(|key| given.iter().all(|it| it.name != key.name)).chain(given);
        let shown = outputs(shown.map(|it| (it.name.clone(), it.term())).collect())?;
        Table::checked(if shown.len() == plan.columns().len() { plan } else { plan.project(shown) })
    }
}
