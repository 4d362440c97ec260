//! Solutions as tables, and as terms.

use spelter::Settings;
use spelter_table::plan::Plan;
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Result, Table, Value, execute, optimizer};

use super::{Name, Relation, Rows};
use crate::terms::{Found, Id, Kind, Kinds, Spelt};
use crate::values::{Datum, Part, columns};

impl Relation {
    /// A column for each variable.
    pub fn table_of(self, column: impl Fn(&Datum) -> Term) -> Result<Table> {
        let named = |(name, datum): &(Name, Datum)| {
            let term = column(datum);
            (Column::new(name.clone(), term.ty().clone()), term)
        };
        let terms = self.variables.0.iter().map(named).collect();
        Ok(Table::from_plan(self.rows.project(terms)?.plan()))
    }

    /// Each column has the type of its terms' values. It runs now only if its rows decide that.
    pub fn typed_table(mut self, settings: &Settings) -> Result<Table> {
        if self.variables.0.iter().any(|(_, datum)| columns::is_undecided(datum)) {
            self = self.kept(settings)?;
            for (_, datum) in self.variables.0.iter_mut().filter(|it| columns::is_undecided(&it.1))
            {
                let narrowed = |it: &Part| {
                    Ok(Part { kinds: kinds_in(&self.rows, it, settings)?, ..it.clone() })
                };
                *datum = Datum::of(datum.parts().iter().map(narrowed).collect::<Result<Vec<_>>>()?);
            }
        }
        self.table_of(columns::exported)
    }

    pub fn has_rows(self, settings: &Settings) -> Result<bool> {
        let mut has_rows = false;
        self.retain(|_| false).slice(0, Some(1), None)?.each_row(settings, &mut |_| {
            has_rows = true;
            Ok(())
        })?;
        Ok(has_rows)
    }

    /// Hands over the terms of each solution, in the order of the variables.
    pub fn each_row(
        self,
        settings: &Settings,
        take: &mut dyn FnMut(&[Option<Found>]) -> Result<()>,
    ) -> Result<()> {
        let data = || self.variables.0.iter().map(|(_, datum)| datum);
        let stored: Vec<_> = data().map(|datum| datum.sole().and_then(Part::dictionary)).collect();
        let term = |(datum, stored): (&Datum, &Option<_>)| match stored {
            Some(_) => datum.parts()[0].term.clone(),
            None => datum.spelling().unwrap_or_else(|| Term::null(DataType::String)),
        };
        let terms: Vec<Term> = data().zip(&stored).map(term).collect();
        self.rows.each_row(terms, settings, &mut |values| {
            let found = values.iter().zip(&stored).map(|(value, stored)| match stored {
                Some(dictionary) => Some(Found::Stored(dictionary, value.as_integer()? as Id)),
                None => Some(Found::Spelt(Spelt::read(value.as_text()?))),
            });
            take(&found.collect::<Vec<_>>())
        })
    }
}

fn kinds_in(rows: &Rows, part: &Part, settings: &Settings) -> Result<Kinds> {
    let rows = rows.clone().project(vec![(Column::new("kind", DataType::I32), part.kind())])?;
    let rows = if let Rows::Planned(plan) = rows { Rows::Planned(plan.distinct()) } else { rows };
    let (mut kinds, terms) = (Kinds::NONE, vec![rows.columns()[0].term()]);
    rows.each_row(terms, settings, &mut |row| {
        kinds = row[0].as_integer().map_or(kinds, |kind| kinds | Kind::ALL[kind as usize]);
        Ok(())
    })?;
    Ok(kinds)
}

impl Rows {
    fn each_row(
        self,
        terms: Vec<Term>,
        settings: &Settings,
        take: &mut dyn FnMut(&[Value]) -> Result<()>,
    ) -> Result<()> {
        let named = terms.into_iter().map(|term| (Column::new("term", term.ty().clone()), term));
        let mut values = Vec::new();
        let mut hand = |row: &mut dyn Iterator<Item = Value>| {
            values.clear();
            values.extend(row);
            take(&values)
        };
        let plan: Plan = match self.project(named.collect())? {
            Rows::Planned(plan) => optimizer::optimize(&plan)?,
            Rows::Known(known) => {
                return (0..known.len).try_for_each(|row| {
                    hand(&mut known.columns.iter().map(|it| it.1[row].clone()))
                });
            }
        };
        execute::stream(&plan, settings, &mut |batch| {
            (0..batch.len())
                .try_for_each(|row| hand(&mut batch.columns().iter().map(|it| it.get(row))))
        })
    }
}
