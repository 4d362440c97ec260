//! A set of triples or quads as columns of ids, in each order that patterns have needed.
//!
//! The statements that match a pattern's constants are a range of rows in one of those orders.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use spelter::{Column, Settings};
use spelter_table::plan::{Operation, Plan, SetOperation, SortKey};
use spelter_table::storage::{Batch, Resident, Vector};
use spelter_table::{DataType, Field, Result, Table};

use crate::terms::{Dictionary, Id, Kinds};

pub const SUBJECT: usize = 0;
pub const PREDICATE: usize = 1;
pub const OBJECT: usize = 2;
pub const GRAPH: usize = 3;

/// Any set of positions is a prefix of one of these. The first two are made at once.
const ORDERS: [[usize; 3]; 4] = [
    [PREDICATE, SUBJECT, OBJECT],
    [PREDICATE, OBJECT, SUBJECT],
    [SUBJECT, OBJECT, PREDICATE],
    [OBJECT, PREDICATE, SUBJECT],
];
/// Fewer rows are not worth a kernel, nor keeping as a table.
const KEPT_ROWS: usize = 1024;

pub struct Statements {
    /// [`ORDERS`] with the graph last, and then with it first.
    orders: [OnceLock<Order>; 8],
    ranges: Mutex<FxHashMap<(usize, usize, usize), Arc<Matches>>>,
    nodes: OnceLock<(Table, Kinds)>,
}

pub struct Order {
    number: usize,
    /// The positions that it is sorted by.
    pub positions: Vec<usize>,
    /// By position.
    columns: Vec<Column<'static>>,
}

/// A range as a table, with its statistics. It has a column for each position that is not fixed.
pub struct Matches {
    pub source: Arc<Resident>,
    pub kinds: Vec<Kinds>,
}

impl Statements {
    /// Three columns or four, whose rows may repeat.
    pub fn new(columns: Vec<Vec<Id>>, settings: &Settings) -> Result<Arc<Statements>> {
        let columns: Vec<Column> = columns.into_iter().map(Column::from).collect();
        let first = Order::sorted(0, &columns, settings)?.without_repeats();
        let (orders, ranges, nodes) = Default::default();
        let statements = Statements { orders, ranges, nodes };
        _ = statements.orders[0].set(first);
        statements.numbered(1, settings)?;
        Ok(Arc::new(statements))
    }

    fn first(&self) -> &Order {
        self.orders[0].get().expect("it is made at once")
    }

    pub fn len(&self) -> usize {
        self.first().len()
    }

    pub fn column(&self, position: usize) -> &[Id] {
        self.first().column(position)
    }

    fn numbered(&self, number: usize, settings: &Settings) -> Result<&Order> {
        if let Some(order) = self.orders[number].get() {
            return Ok(order);
        }
        let order = Order::sorted(number, &self.first().columns, settings)?;
        Ok(self.orders[number].get_or_init(|| order))
    }

    /// One that starts with the fixed positions.
    pub fn order(&self, is_fixed: [bool; 4], settings: &Settings) -> Result<&Order> {
        let number = match is_fixed {
            [true, true, ..] => 0,
            [_, true, has_object, _] => usize::from(has_object),
            [true, ..] => 2,
            [_, _, true, _] => 3,
            _ => 0,
        };
        self.numbered(number + 4 * usize::from(is_fixed[GRAPH]), settings)
    }

    /// The rows in which the first `fixed` positions of the order have some constants.
    pub fn matches(
        &self,
        (order, fixed, rows): (&Order, usize, Range<usize>),
        dictionary: &Dictionary,
        settings: &Settings,
    ) -> Result<Arc<Matches>> {
        let kept = || self.ranges.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (order.number, fixed, rows.start);
        if let Some(matches) = kept().get(&key).filter(|_| rows.len() >= KEPT_ROWS) {
            return Ok(matches.clone());
        }
        let (constants, free) = order.positions.split_at(fixed);
        let shown = |at: usize| match order.column(at)[rows.clone()].first() {
            Some(id) if constants.contains(&at) => dictionary.term(*id).to_term().to_string(),
            _ => "?".to_owned(),
        };
        let name: Vec<String> = (0..order.columns.len()).map(shown).collect();
        let columns =
            free.iter().map(|at| Arc::new(order.vector(*at).slice(rows.start, rows.len())));
        let fields = free.iter().map(|_| Field { name: "id".into(), ty: DataType::I32 }).collect();
        let source =
            Resident::loaded(fields, vec![Batch::new(rows.len(), columns.collect())], settings)?;
        let kinds = |at: &usize| dictionary.kinds(order.column(*at)[rows.clone()].iter().copied());
        let source = Arc::new(source.named(&name.join(" ")));
        let matches = Arc::new(Matches { source, kinds: free.iter().map(kinds).collect() });
        if rows.len() >= KEPT_ROWS {
            kept().insert(key, matches.clone());
        }
        Ok(matches)
    }

    /// Each subject and object once, and for quads its graph beside it. Also gives their kinds.
    pub fn nodes(&self, dictionary: &Dictionary, settings: &Settings) -> Result<(Plan, Kinds)> {
        if let Some((nodes, kinds)) = self.nodes.get() {
            return Ok((nodes.plan().shared(), *kinds));
        }
        let columns = &self.first().columns;
        let side = |at: usize| scan([at, GRAPH].iter().filter_map(|at| columns.get(*at)));
        let all = side(SUBJECT)?.set_operation(side(OBJECT)?, SetOperation::Union, false);
        let positions: Vec<usize> = (0..all.columns().len()).collect();
        let nodes = sorted(all, &positions).load(settings)?;
        let ends = [SUBJECT, OBJECT].into_iter().flat_map(|at| self.column(at));
        _ = self.nodes.set((nodes, dictionary.kinds(ends.copied())));
        self.nodes(dictionary, settings)
    }
}

impl Order {
    fn sorted(number: usize, columns: &[Column<'static>], settings: &Settings) -> Result<Order> {
        let mut positions = ORDERS[number % 4].to_vec();
        if columns.len() > GRAPH {
            positions.insert(if number < 4 { 3 } else { 0 }, GRAPH);
        }
        if columns[0].len() < KEPT_ROWS {
            let given = Order { number, positions, columns: columns.to_vec() };
            let mut rows: Vec<usize> = (0..given.len()).collect();
            let key = |row: &usize| {
                [0, 1, 2, 3].map(|at| Some(given.column(*given.positions.get(at)?)[*row]))
            };
            rows.sort_by_cached_key(key);
            return Ok(given.taken(rows.into_iter()));
        }
        let batch = sorted(scan(columns)?, &positions).whole(settings)?;
        let columns = batch.columns().iter().map(|it| it.to_column(settings));
        Ok(Order { number, positions, columns: columns.collect::<Result<_>>()? })
    }

    fn without_repeats(self) -> Order {
        let columns: Vec<&[Id]> = self.positions.iter().rev().map(|at| self.column(*at)).collect();
        let is_new = |row: &usize| *row == 0 || columns.iter().any(|it| it[*row] != it[row - 1]);
        if (0..self.len()).all(|row| is_new(&row)) {
            return self;
        }
        self.taken((0..self.len()).filter(is_new))
    }

    fn taken(&self, rows: impl Iterator<Item = usize> + Clone) -> Order {
        let taken = |at: usize| {
            let ids = self.column(at);
            Column::from(rows.clone().map(|row| ids[row]).collect::<Vec<_>>())
        };
        let columns = (0..self.columns.len()).map(taken).collect();
        Order { number: self.number, positions: self.positions.clone(), columns }
    }

    pub fn len(&self) -> usize {
        self.columns[0].len()
    }

    pub fn column(&self, position: usize) -> &[Id] {
        self.columns[position].as_slice().expect("ids are i32")
    }

    fn vector(&self, position: usize) -> Vector {
        Vector::from_column(DataType::I32, self.columns[position].clone())
    }

    /// Those of `rows` that have `id` at a position, which is the first in which they differ.
    pub fn narrowed(&self, rows: Range<usize>, position: usize, id: Id) -> Range<usize> {
        let ids = &self.column(position)[rows.clone()];
        let start = ids.partition_point(|own| *own < id);
        // Most runs are short, so the end is looked for nearby first.
        let (rest, mut reach) = (&ids[start..], 1);
        while rest.get(reach) == Some(&id) {
            reach *= 2;
        }
        let len = rest[..reach.min(rest.len())].partition_point(|own| *own == id);
        rows.start + start..rows.start + start + len
    }
}

fn scan<'a>(columns: impl IntoIterator<Item = &'a Column<'static>>) -> Result<Plan> {
    let named =
        |ids: &Column<'static>| ("id".into(), Vector::from_column(DataType::I32, ids.clone()));
    Ok(Table::from_vectors(columns.into_iter().map(named).collect())?.plan().clone())
}

fn sorted(plan: Plan, positions: &[usize]) -> Table {
    let key = |at: &usize| SortKey {
        term: plan.columns()[*at].term(),
        descending: false,
        nulls_first: false,
    };
    let keys = positions.iter().map(key).collect();
    Table::from_plan(Plan::new(Operation::Sort { keys, limit: None }, [plan]))
}
