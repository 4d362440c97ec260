//! `VALUES`. Constants become a table in memory, so that a long list costs no code.

use spelter_table::functions::{cast, common_type};
use spelter_table::plan::{Operation, Plan};
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Field, Result};
use sqlparser::ast::{Expr, Values};

use super::queries::count;
use super::scope::Scope;
use super::{Binder, Clause, unit};
use crate::rows::listed;

impl<'a> Binder<'a> {
    /// For an `INSERT`, `defaults` has the type of each column, and what `DEFAULT` stands for.
    pub(super) fn values(&mut self, values: &'a Values, defaults: Option<&[Term]>) -> Result<Plan> {
        let rows = &values.rows;
        let width = defaults.map_or(rows[0].content.len(), <[Term]>::len);
        let bind = |this: &mut Self| {
            let mut columns = vec![Vec::with_capacity(rows.len()); width];
            for row in rows {
                if row.content.len() != width {
                    let span = row.opening_token.0.span.union(&row.closing_token.0.span);
                    let found = count(row.content.len(), "value");
                    return this.wrong(&span, format!("this row has {found}, but needs {width}"));
                }
                for (index, cell) in row.content.iter().enumerate() {
                    columns[index].push(match (cell, defaults) {
                        (Expr::Identifier(word), Some(defaults))
                            if word.quote_style.is_none()
                                && word.value.eq_ignore_ascii_case("default") =>
                        {
                            defaults[index].clone()
                        }
                        _ => this.expr(cell)?,
                    });
                }
            }
            Ok(columns)
        };
        let ((columns, _), outer): ((Vec<Vec<Term>>, _), _) =
            self.watching(|this| this.within(Scope::default(), Clause::Rows("VALUES"), bind))?;
        let mut fields = Vec::new();
        for (index, cells) in columns.iter().enumerate() {
            let ty = match defaults {
                Some(defaults) => defaults[index].ty().clone(),
                None => self.type_of_cells(cells, |row| &rows[row].content[index])?,
            };
            fields.push(Field { name: format!("col{index}").into(), ty });
        }
        if outer.is_some() || columns.iter().flatten().any(Term::has_subquery) {
            self.context.count(rows.len())?;
            let column = |field: &Field| Column::new(field.name.clone(), field.ty.clone());
            let row = |row: usize| {
                let cells = fields.iter().zip(&columns).zip(&rows[row].content).map(
                    |((field, cells), expr)| {
                        let term = self.at(expr, cast(cells[row].clone(), &field.ty))?;
                        Ok((column(field), self.placed(term, expr)))
                    },
                );
                Ok(unit().project(cells.collect::<Result<_>>()?))
            };
            let inputs = (0..rows.len()).map(row).collect::<Result<Vec<_>>>()?;
            return Ok(Plan::new(Operation::Union(fields.iter().map(column).collect()), inputs));
        }
        let column = |(index, (field, cells)): (usize, (Field, Vec<Term>))| {
            let cells = cells.into_iter().zip(rows);
            let values = cells
                .map(|(cell, row)| self.at(&row.content[index], self.value_as(cell, &field.ty)));
            let values = values.collect::<Result<_>>()?;
            Ok((field, values))
        };
        let columns = fields.into_iter().zip(columns).enumerate().map(column);
        Ok(listed("VALUES", columns.collect::<Result<_>>()?))
    }

    /// If there is none, the error is at the first cell that does not go with those before it.
    fn type_of_cells(
        &self,
        cells: &[Term],
        written: impl Fn(usize) -> &'a Expr,
    ) -> Result<DataType> {
        let cells: Vec<&Term> = cells.iter().collect();
        common_type(&cells).or_else(|error| {
            let rows: Vec<usize> = (0..cells.len()).collect();
            let row = rows.partition_point(|row| common_type(&cells[..=*row]).is_ok());
            self.at(written(row.min(cells.len() - 1)), Err(error))
        })
    }
}
