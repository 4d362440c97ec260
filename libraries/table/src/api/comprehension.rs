//! Monoid comprehensions: `monoid[head | bindings and filters]`.
//!
//! Each binding is a join with those before it, and each filter a filter, so the optimizer makes a
//! hash join of an equality. One that reads the variables of another is a correlated subquery or a
//! lateral join there, which the optimizer also makes into joins.

use std::sync::Arc;

use spelter::{Fragment, Literal, ir};

use super::bind::{Binder, Context, Folds};
use super::expr::{Kind, number_term, type_of};
use super::verbs::{aggregated, listed, outputs};
use super::{Expr, IntoColumn, Table, meanings};
use crate::plan::{Custom, Fold, JoinKind, Monoid, Operation, Plan, SortKey};
use crate::term::{Column, Term};
use crate::{Error, Result, functions};

/// A bag, a set or a list of rows, which may depend on the variables of a comprehension around it.
#[derive(Clone)]
pub struct Collection {
    /// Its columns, and then those that order it.
    rows: Plan,
    width: usize,
    /// A table is a list as it stands, and has no columns for that until they are needed.
    is_table: bool,
    outer: Vec<Column>,
}

/// Stands for each row of a collection in turn.
#[derive(Clone)]
pub struct Variable {
    source: Collection,
    is_optional: bool,
}

/// The bindings and filters of a comprehension. Its last call gives the monoid and the head.
///
/// ```
/// use spelter_table::{Comprehension, Table, Variable};
///
/// let [n, d] = [vec![4i64, 6, 9], vec![2, 3]].map(|it| Variable::over(Table::from_list(it)));
/// let pairs = Comprehension::new().bind(&n).bind(&d).filter((n.value()? % d.value()?).eq(0));
/// let total = pairs.sum(n.value()?.floor_div(d.value()?))?;
/// assert_eq!(total.to_table()?.item(&Default::default())?.as_integer(), Some(2 + 3 + 2 + 3));
/// # Ok::<(), spelter_table::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Comprehension(Vec<Qualifier>);

#[derive(Clone)]
enum Qualifier {
    Binding(Variable),
    Filter(Expr),
}

/// An associative function on a number or a struct of numbers, and its identity.
#[derive(Clone)]
pub struct UserMonoid {
    pub(super) combine: Arc<Combine>,
    pub(super) identity: Vec<Literal>,
    pub(super) commutes: bool,
}

/// Gives the function for items that have fields of these types.
type Combine = dyn Fn(&[Term]) -> Result<Fragment> + Send + Sync;

impl From<Table> for Collection {
    fn from(table: Table) -> Collection {
        let rows = table.plan().clone();
        Collection { width: rows.columns().len(), rows, is_table: true, outer: Vec::new() }
    }
}

impl Collection {
    /// Whether it reads no variable of another comprehension.
    pub fn is_closed(&self) -> bool {
        self.outer.is_empty()
    }

    pub fn to_table(&self) -> Result<Table> {
        match self.outer.first() {
            Some(column) => {
                Err(Error::query(format!("`{}` is of a variable that is not bound", column.name)))
            }
            None => Table::checked(self.plan()),
        }
    }

    /// Its one column as a list, for the head of another comprehension.
    pub fn to_list(&self) -> Result<Expr> {
        let item = Variable::over(self.clone());
        let list = item.value()?.implode();
        Ok(Comprehension::new().bind(&item).folded(&[list], true)?.remove(0))
    }

    pub(super) fn columns(&self) -> &[Column] {
        &self.rows.columns()[..self.width]
    }

    pub(super) fn outer(&self) -> &[Column] {
        &self.outer
    }

    /// Its rows, in order if it has one.
    pub(super) fn plan(&self) -> Plan {
        match &self.rows.columns()[self.width..] {
            [] => self.rows.clone(),
            order => sorted(self.rows.clone(), order).project(Column::passed(self.columns())),
        }
    }
}

impl Variable {
    pub fn over(source: impl Into<Collection>) -> Variable {
        let source: Collection = source.into();
        Variable {
            source: Collection { rows: source.rows.fresh_copy(), ..source },
            is_optional: false,
        }
    }

    /// As [`Self::over`], but it stands for one row of nulls where there are none: an outer join.
    pub fn over_or_null(source: impl Into<Collection>) -> Variable {
        Variable { is_optional: true, ..Variable::over(source) }
    }

    pub fn get(&self, name: &str) -> Result<Expr> {
        let scope = self.source.columns().to_vec();
        let at = Binder::with_scope(&Table::unit(), scope).position(name)?;
        Ok(self.fields().swap_remove(at))
    }

    pub fn names(&self) -> Vec<&str> {
        self.source.columns().iter().map(|column| &*column.name).collect()
    }

    pub fn fields(&self) -> Vec<Expr> {
        self.source
            .columns()
            .iter()
            .map(|it| Expr::new(Kind::Column(it.clone(), None), []))
            .collect()
    }

    /// Its one field, as that of a plain list is.
    pub fn value(&self) -> Result<Expr> {
        match &self.fields()[..] {
            [value] => Ok(value.clone()),
            fields => {
                Err(Error::query(format!("a row of {} columns is not one value", fields.len())))
            }
        }
    }
}

impl Comprehension {
    pub fn new() -> Comprehension {
        Comprehension::default()
    }

    pub fn bind(mut self, variable: &Variable) -> Comprehension {
        self.0.push(Qualifier::Binding(variable.clone()));
        self
    }

    /// It may read the variables that are bound before it.
    pub fn filter(mut self, condition: Expr) -> Comprehension {
        self.0.push(Qualifier::Filter(condition));
        self
    }

    /// The heads, in any order.
    pub fn bag(&self, head: impl IntoIterator<Item = impl IntoColumn>) -> Result<Collection> {
        self.collected(&listed(head), false)
    }

    /// The heads, each once.
    pub fn set(&self, head: impl IntoIterator<Item = impl IntoColumn>) -> Result<Collection> {
        let bag = self.bag(head)?;
        bag.columns().iter().try_for_each(|column| meanings::key(column.term()).map(drop))?;
        Ok(Collection { rows: bag.rows.clone().distinct(), ..bag })
    }

    /// The heads, in the order in which nested loops over the bindings would give them.
    pub fn list(&self, head: impl IntoIterator<Item = impl IntoColumn>) -> Result<Collection> {
        self.collected(&listed(head), true)
    }

    pub fn sum(&self, head: impl Into<Expr>) -> Result<Expr> {
        self.fold(head.into().sum())
    }

    /// Null, if there are no heads. So is [`Self::max`].
    pub fn min(&self, head: impl Into<Expr>) -> Result<Expr> {
        self.fold(head.into().min())
    }

    pub fn max(&self, head: impl Into<Expr>) -> Result<Expr> {
        self.fold(head.into().max())
    }

    /// Any aggregate of the heads that does not depend on their order, such as `head.any()`.
    pub fn fold(&self, aggregate: Expr) -> Result<Expr> {
        Ok(self.folded(&[aggregate], false)?.remove(0))
    }

    /// The fields of the heads' total. Unless the monoid commutes, they come in a list's order.
    pub fn reduce(
        &self,
        monoid: &UserMonoid,
        head: impl IntoIterator<Item = Expr>,
    ) -> Result<Vec<Expr>> {
        self.folded(&monoid.reduce(head), !monoid.commutes)
    }

    fn folded(&self, aggregates: &[Expr], is_ordered: bool) -> Result<Vec<Expr>> {
        let (mut binder, order) = self.bound(is_ordered && !self.is_one_table())?;
        if !order.is_empty() {
            binder.table = Table::from_plan(sorted(binder.rows(), &order));
        }
        let nested = |aggregate: &Expr| {
            if aggregate.is_per_row() {
                return Err(Error::query("expected an aggregate of the head, such as its sum"));
            }
            let rows =
                Table::checked(aggregated(&mut binder, &[], std::slice::from_ref(aggregate))?)?;
            let outer = binder.outer.clone().unwrap_or_default();
            Ok(Expr::new(Kind::Nested(Collection { outer, ..rows.into() }), []))
        };
        aggregates.iter().map(nested).collect()
    }

    /// Whether its rows come in order as they are.
    fn is_one_table(&self) -> bool {
        let is_filter = |it: &Qualifier| matches!(it, Qualifier::Filter(_));
        matches!(self.0.split_first(), Some((Qualifier::Binding(it), rest))
            if it.source.is_table && rest.iter().all(is_filter))
    }

    fn collected(&self, head: &[Expr], is_ordered: bool) -> Result<Collection> {
        let (mut binder, order) = self.bound(is_ordered)?;
        let mut terms = outputs(binder.named(head, &mut Context::default())?)?;
        let width = terms.len();
        // A variable of a comprehension around this one is not this one's to pass on.
        terms.iter_mut().for_each(|(column, _)| *column = column.fresh());
        terms.extend(Column::passed(&order));
        let rows = Table::checked(binder.rows().project(terms))?.plan().fresh_copy();
        Ok(Collection { rows, width, is_table: false, outer: binder.outer.unwrap_or_default() })
    }

    /// A binder for the head, and the columns that put its rows in a list's order, if it is to.
    fn bound(&self, is_ordered: bool) -> Result<(Binder, Vec<Column>)> {
        let (mut rows, mut scope, mut order) = (None::<Plan>, Vec::<Column>::new(), Vec::new());
        let mut outer = Vec::new();
        let binder_of = |rows: &Option<Plan>, scope: &[Column], outer: Vec<Column>| {
            let table = rows.clone().map_or_else(Table::unit, Table::from_plan);
            let mut binder = Binder::with_scope(&table, scope.to_vec());
            binder.outer = Some(outer);
            binder
        };
        for qualifier in &self.0 {
            let mut binder = binder_of(&rows, &scope, outer);
            rows = Some(match qualifier {
                Qualifier::Filter(condition) => {
                    let predicate = binder.predicate(condition)?;
                    binder.rows().filter(predicate)
                }
                Qualifier::Binding(Variable { source, is_optional }) => {
                    source.outer.iter().try_for_each(|column| binder.read(column))?;
                    let earlier = scope.iter().chain(binder.outer.iter().flatten());
                    if let Some(column) =
                        earlier.into_iter().find(|it| source.columns().contains(it))
                    {
                        let why = format!(
                            "the variable of `{}` is bound twice, or after its use",
                            column.name
                        );
                        return Err(Error::query(why));
                    }
                    let mut own = source.rows.clone();
                    if is_ordered && source.is_table {
                        let mut numbered = Binder::new(&Table::from_plan(own));
                        numbered.windows(&Context::default()).row_number();
                        own = numbered.rows();
                    }
                    order.extend(
                        own.columns()[source.width..].iter().filter(|_| is_ordered).cloned(),
                    );
                    scope.extend_from_slice(source.columns());
                    let kind = if *is_optional { JoinKind::Left } else { JoinKind::Inner };
                    match rows {
                        None if !is_optional => own,
                        _ => binder.rows().join(kind, own, None),
                    }
                }
            });
            outer = binder.outer.unwrap_or_default();
        }
        Ok((binder_of(&rows, &scope, outer), order))
    }
}

fn sorted(plan: Plan, order: &[Column]) -> Plan {
    let key =
        |column: &Column| SortKey { term: column.term(), descending: false, nulls_first: false };
    Plan::new(Operation::Sort { keys: order.iter().map(key).collect(), limit: None }, [plan])
}

impl UserMonoid {
    /// `combine(earlier, later)` has to be associative, and takes and gives a scalar, or a struct
    /// with a field for each of `identity`.
    pub fn new(combine: &Fragment, identity: &[Literal]) -> UserMonoid {
        let combine = combine.clone();
        UserMonoid {
            combine: Arc::new(move |_| Ok(combine.clone())),
            identity: identity.to_vec(),
            commutes: false,
        }
    }

    /// Says that the order of the items does not matter, which is faster.
    pub fn commuting(self) -> UserMonoid {
        UserMonoid { commutes: true, ..self }
    }

    /// An aggregate for each field of the total. Rows with a null are passed over.
    pub fn reduce(&self, fields: impl IntoIterator<Item = impl IntoColumn>) -> Vec<Expr> {
        let fields = listed(fields);
        let field = |at: usize| {
            let total = Expr::new(Kind::Reduced(self.clone(), at), fields.iter().cloned());
            fields.get(at).filter(|_| at > 0).map_or(total.clone(), |it| total.alias(it.name(None)))
        };
        (0..self.identity.len()).map(field).collect()
    }

    pub(super) fn fold(&self, folds: &mut Folds, args: &[Term], field: usize) -> Result<Term> {
        if !folds.order.is_empty() && !folds.is_in_order {
            return Err(Error::query(
                "a monoid takes the rows of a group as they come; sort the table",
            ));
        }
        let (custom, args) = self.typed(args)?;
        let scalar = args[field].ty().own_scalar().expect("a field is a scalar");
        let unit = number_term(self.identity[field].cast(scalar));
        let (monoid, filter) = (Monoid::Custom(custom, field), folds.filter.clone());
        let fold = Fold { monoid, args, filter, distinct: folds.distinct };
        meanings::sql("coalesce", [&(folds.put)(fold, unit.ty().clone()), &unit])
    }

    /// The monoid for these fields, and the fields in its types.
    pub(super) fn typed(&self, args: &[Term]) -> Result<(Arc<Custom>, Vec<Term>)> {
        if args.len() != self.identity.len() {
            let (fields, given) = (self.identity.len(), args.len());
            return Err(Error::query(format!(
                "the monoid has {fields} fields, but is given {given}"
            )));
        }
        let combine = (self.combine)(args)?;
        let item = combine.result_type();
        let scalars: Vec<_> = item.leaves().iter().filter_map(|leaf| leaf.as_scalar()).collect();
        if scalars.len() != args.len() || !combine.signature().map(|(_, ty)| ty).eq([item, item]) {
            let (name, fields) = (combine.name(), args.len());
            return Err(Error::query(format!(
                "`{name}` has to take two items of {fields} numbers, and give one"
            )));
        }
        let units: Vec<Literal> =
            self.identity.iter().zip(&scalars).map(|(it, &to)| it.cast(to)).collect();
        let identity = constant(&units, item.as_scalar().is_none())?;

        let cast = |(arg, &scalar)| functions::cast(meanings::number(arg)?, &type_of(scalar));
        let args = args.iter().zip(&scalars).map(cast).collect::<Result<_>>()?;
        Ok((Arc::new(Custom { combine, identity, commutes: self.commutes }), args))
    }
}

/// It goes through text, so that equal identities are equal fragments.
fn constant(fields: &[Literal], is_struct: bool) -> Result<Fragment> {
    let mut b = ir::Builder::default();
    let fields = fields.iter().map(|field| b.literal(*field)).collect::<Result<Vec<_>, _>>()?;
    let item = if is_struct { b.push(ir::Op::Struct, &fields)? } else { fields[0] };
    Ok(Fragment::parse("identity", &b.finish(item)?.to_string())?)
}
