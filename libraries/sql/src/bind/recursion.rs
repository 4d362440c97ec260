//! `WITH RECURSIVE`: the part after `UNION` runs on the rows of its last run, until it gives none.

use spelter_table::plan::{Gives, Iterate, Plan, State};
use spelter_table::term::Column;
use spelter_table::{DataType, Error, Field, Result};
use sqlparser::ast::{Cte, SetExpr, SetOperator, SetQuantifier};

use super::Binder;

impl<'a> Binder<'a> {
    /// `index` is its place among the `ctes`.
    pub(super) fn recursive(&mut self, cte: &'a Cte, index: usize) -> Result<Plan> {
        let (query, name) = (&cte.query, cte.alias.name.value.as_str());
        let SetExpr::SetOperation {
            left,
            op: SetOperator::Union,
            set_quantifier:
                quantifier @ (SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None),
            right,
        } = &*query.body
        else {
            return Err(misplaced(name));
        };
        if query.order_by.is_some() || query.limit_clause.is_some() || query.fetch.is_some() {
            return Err(Error::query("a recursive query cannot have ORDER BY or LIMIT"));
        }
        query.with.iter().try_for_each(|with| self.with(with))?;
        let first = self.body(left, None)?;
        let first = self.renamed(first, self.column_aliases(&cte.alias)?)?;
        let state = State::new(name, first.columns().iter().map(field).collect());
        self.ctes[index].plan = Some(Plan::scan(state.clone()));
        let step = self.body(right, None)?;
        let (first, step) = (state.conformed(first)?, self.at(&**right, state.conformed(step))?);
        let gives = if *quantifier == SetQuantifier::All { Gives::All } else { Gives::Distinct };
        let place = self.text.place(&cte.alias.name);
        Iterate { place, ..Iterate::new(gives, vec![state]) }.plan(
            vec![first],
            vec![step],
            Vec::new(),
        )
    }
}

/// As in DuckDB, the part before `UNION` decides the types.
fn field(column: &Column) -> Field {
    let ty = if column.ty == DataType::Null { DataType::I32 } else { column.ty.clone() };
    Field { name: column.name.clone(), ty }
}

pub(super) fn misplaced(name: &str) -> Error {
    Error::query(format!("`{name}` can read itself only after the last UNION of its query"))
}
