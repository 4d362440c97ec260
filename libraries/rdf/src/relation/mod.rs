//! Solutions: rows in which each variable is a [datum](Datum).
//!
//! | Module | Job |
//! |---|---|
//! | `rows`, `known` | The rows: a plan of the table library, or a few that are at hand |
//! | `triples`, `paths` | The solutions of patterns |
//! | `joins`, `modifiers` | Joins of all kinds; order, distinctness, slices and groups |
//! | `output` | Solutions as tables, and as terms |

mod joins;
mod known;
mod modifiers;
mod output;
mod paths;
mod rows;
mod triples;

use std::sync::Arc;

use spelter::Settings;
use spelter_table::plan::Plan;
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Error, Result, Value};

pub use self::joins::Keeping;
use self::known::Known;
pub use self::modifiers::Aggregate;
use self::rows::Rows;
pub use self::triples::{Scene, Slot, Triple};
use crate::terms::{Dictionary, Kinds, Spelt};
use crate::values::formula::next_number;
use crate::values::{Carrier, Datum, Part, compare, numbers};

/// A variable's name, without its `?`.
pub type Name = Arc<str>;

/// A name that no query can write, and that no other call gives.
pub fn hidden(purpose: &str) -> Name {
    format!("{purpose} {}", next_number()).into()
}

pub fn is_hidden(name: &str) -> bool {
    name.contains(' ')
}

/// One that is not among them is unbound.
#[derive(Clone, Default)]
pub struct Variables(Vec<(Name, Datum)>);

impl Variables {
    /// There is none if no row binds it.
    pub fn find(&self, name: &str) -> Option<&Datum> {
        let own = self.0.iter().find(|(own, _)| &**own == name);
        own.map(|(_, datum)| datum).filter(|datum| !datum.parts().is_empty())
    }

    pub fn get(&self, name: &str) -> Datum {
        self.find(name).cloned().unwrap_or_default()
    }

    pub fn is_certain(&self, name: &str) -> bool {
        self.find(name).is_some_and(|datum| datum.is_certain)
    }

    pub fn names(&self) -> impl Iterator<Item = &Name> {
        self.0.iter().map(|(name, _)| name)
    }

    fn set(&mut self, name: &Name, datum: Datum) {
        match self.0.iter_mut().find(|(own, _)| own == name) {
            Some((_, own)) => *own = datum,
            None => self.0.push((name.clone(), datum)),
        }
    }

    fn map(&self, mut change: impl FnMut(&Name, &Datum) -> Datum) -> Variables {
        Variables(self.0.iter().map(|(name, datum)| (name.clone(), change(name, datum))).collect())
    }

    fn terms(&self) -> impl Iterator<Item = &Term> {
        self.0.iter().flat_map(|(_, datum)| datum.parts()).map(|part| &part.term)
    }
}

/// The term of each part of each variable is one of the rows' columns.
#[derive(Clone)]
pub struct Relation {
    rows: Rows,
    pub variables: Variables,
}

impl Relation {
    /// The one solution that binds nothing.
    pub fn unit() -> Relation {
        Relation { rows: Rows::Known(Known::of_rows(1)), variables: Variables::default() }
    }

    pub fn empty<'a>(names: impl IntoIterator<Item = &'a Name>) -> Relation {
        let mut variables = Variables::default();
        names.into_iter().for_each(|name| variables.set(name, Datum::default()));
        Relation { rows: Rows::Known(Known::of_rows(0)), variables }
    }

    /// `term(row, variable)` gives each of `len` rows.
    pub fn of_terms<'a>(
        names: &[Name],
        len: usize,
        dictionary: &Arc<Dictionary>,
        term: impl Fn(usize, usize) -> Option<Spelt<'a>>,
    ) -> Relation {
        let (mut known, mut variables) = (Known::of_rows(len), Variables::default());
        for (at, name) in names.iter().enumerate() {
            let terms: Vec<_> = (0..len).map(|row| term(row, at)).collect();
            let ids: Vec<_> =
                terms.iter().map(|it| it.and_then(|it| dictionary.find(it))).collect();
            let others = || terms.iter().zip(&ids).map(|(term, id)| term.filter(|_| id.is_none()));
            let mut part = |carrier, ty, kinds, values| {
                let column = Column::new(name.clone(), ty);
                known.columns.push((column.clone(), values));
                Part { carrier, term: column.term(), kinds }
            };
            let kinds = dictionary.kinds(ids.iter().flatten().copied());
            let values = ids.iter().map(|id| Value::from(*id)).collect();
            let stored = part(Carrier::Id(dictionary.clone()), DataType::I32, kinds, values);
            let kinds: Kinds = others().flatten().map(|it| it.kind).collect();
            let spelling = |it: Spelt| Value::Bytes(it.spelling().into());
            let values = others().map(|it| it.map(spelling).into()).collect();
            let spelt = part(Carrier::Spelling, DataType::String, kinds, values);
            variables
                .set(name, Datum::of([stored, spelt]).certain(terms.iter().all(Option::is_some)));
        }
        Relation { rows: Rows::Known(known), variables }
    }

    /// The data are terms of the plan.
    pub fn of_plan(plan: Plan, variables: Vec<(Name, Datum)>) -> Result<Relation> {
        Relation::new(Rows::Planned(plan), Variables(variables))
    }

    /// Computes each part that is not a column yet.
    fn new(rows: Rows, mut variables: Variables) -> Result<Relation> {
        // Data that were read before the rows turned out to be none may name columns that are gone.
        if rows.known().is_some_and(|it| it.len == 0) {
            return Ok(Relation::empty(variables.names()));
        }
        let mut added = Vec::new();
        for (name, datum) in &mut variables.0 {
            if datum.parts().iter().any(|part| part.term.as_column().is_none()) {
                *datum = datum.map(|part| part.with(column_for(name, &part.term, &mut added)));
            }
        }
        if let Some((column, _)) = added.iter().find(|(_, term)| term.depth() > Term::MAX_DEPTH) {
            return Err(Error::query(format!("the expression for ?{} is too deep", column.name)));
        }
        Ok(Relation { rows: rows.extend(added)?, variables })
    }

    /// The number of its rows, if they are at hand.
    pub fn known_len(&self) -> Option<usize> {
        self.rows.known().map(|known| known.len)
    }

    /// About how many rows it has.
    pub fn expected_len(&self) -> Result<f64> {
        spelter_table::optimizer::expected_rows(&self.rows.clone().plan())
    }

    /// How many operations its plan has one upon another.
    pub fn depth(&self) -> u32 {
        if let Rows::Planned(plan) = &self.rows { plan.depth() } else { 0 }
    }

    /// One more use of it. Any number of these may stand in one plan, but not beside `self`.
    pub fn again(&self) -> Relation {
        let rows = self.rows.again();
        let (old, new) = (self.rows.columns(), rows.columns());
        let moved = |part: &Part| {
            let at = old.iter().position(|it| Some(it) == part.term.as_column());
            part.with(new[at.expect("a part is a column")].term())
        };
        Relation { variables: self.variables.map(|_, datum| datum.map(moved)), rows }
    }

    /// Runs it, and keeps its rows.
    pub fn kept(self, settings: &Settings) -> Result<Relation> {
        let Relation { rows, variables } = self.narrowest()?;
        Ok(Relation { rows: rows.kept(settings)?, variables })
    }

    pub fn filter(self, test: Term) -> Result<Relation> {
        match test.as_literal() {
            Some(Value::Bool(true)) => Ok(self),
            Some(_) => Ok(Relation::empty(self.variables.names())),
            None => Ok(Relation { rows: self.rows.filter(test)?, ..self }),
        }
    }

    /// If the variable is there already, it keeps only the rows in which the two agree.
    pub fn bind(mut self, name: &Name, mut datum: Datum) -> Result<Relation> {
        if let Some(own) = self.variables.find(name).cloned() {
            self = self.filter(compare::compatible(&own, &datum))?;
            datum = own.or(&datum);
        }
        self.variables.set(name, datum);
        Relation::new(self.rows, self.variables)
    }

    /// Binds a variable, or keeps the rows in which the datum is a constant.
    pub fn fit(self, slot: &Slot, datum: Datum) -> Result<Relation> {
        match slot {
            Slot::Variable(name) => self.bind(name, datum),
            Slot::Constant(it) => {
                self.filter(compare::same_term(&datum, &Datum::constant(Spelt::read(it))))
            }
        }
    }

    /// Just these variables, in this order.
    pub fn project<'a>(self, names: impl IntoIterator<Item = &'a Name>) -> Relation {
        let each = names.into_iter().map(|name| (name.clone(), self.variables.get(name)));
        Relation { variables: Variables(each.collect()), ..self }
    }

    pub fn retain(mut self, keeps: impl Fn(&Name) -> bool) -> Relation {
        self.variables.0.retain(|(name, _)| keeps(name));
        self
    }

    /// With no columns but those of its variables.
    fn narrowest(self) -> Result<Relation> {
        let is_read =
            |it: &&Column| self.variables.terms().any(|term| term.as_column() == Some(it));
        let terms = Column::passed(self.rows.columns().iter().filter(is_read));
        Ok(Relation { rows: self.rows.project(terms)?, ..self })
    }

    pub fn union(mut branches: Vec<Relation>) -> Result<Relation> {
        let mut all = Relation::empty(branches.iter().flat_map(|it| it.variables.names()));
        branches.retain(|branch| branch.known_len() != Some(0));
        let (mut columns, mut terms) = (Vec::new(), vec![Vec::new(); branches.len()]);
        for (name, datum) in &mut all.variables.0 {
            let each: Vec<Datum> = branches.iter().map(|it| it.variables.get(name)).collect();
            let mut parts: Vec<Part> = Vec::new();
            for part in each.iter().flat_map(Datum::parts) {
                if parts.iter().any(|known| known.fits_with(part)) {
                    continue;
                }
                let alike =
                    || each.iter().map(|it| it.parts().iter().find(|it| it.fits_with(part)));
                let ty = numbers::common_type(alike().flatten().map(|it| it.term.ty()));
                let column = Column::new(name.clone(), ty.expect("it is among them"));
                for (terms, own) in terms.iter_mut().zip(alike()) {
                    let own = own.map(|it| numbers::widened(&it.term, &column.ty));
                    terms.push((
                        column.fresh(),
                        own.unwrap_or_else(|| Term::null(column.ty.clone())),
                    ));
                }
                let kinds = alike().flatten().map(|it| it.kinds).collect();
                parts.push(Part { kinds, ..part.with(column.term()) });
                columns.push(column);
            }
            *datum = Datum::of(parts).certain(each.iter().all(|it| it.is_certain));
        }
        let rows = branches.into_iter().zip(terms).map(|(it, terms)| it.rows.project(terms));
        Ok(Relation { rows: Rows::union(rows.collect::<Result<_>>()?, columns), ..all })
    }
}

/// A column that has this term's value, which is added if need be.
fn column_for(name: &Name, term: &Term, added: &mut Vec<(Column, Term)>) -> Term {
    if term.as_column().is_some() {
        return term.clone();
    }
    added.push((Column::new(name.clone(), term.ty().clone()), term.clone()));
    added[added.len() - 1].0.term()
}
