//! Some rows and columns of an array. Keys are found by search, and those that it lacks are ignored.

use std::ops::{Range, RangeFull, RangeInclusive};

use spelter::{Column, Settings};
use spelter_table::series::Series;
use spelter_table::storage::{SortedSet, Vector};
use spelter_table::{DataType, Expr, Table, col, lit};

use super::items::common_type;
use super::{AXES, Assoc, Items, Keyed, State, TRIPLE};
use crate::{Error, Index, Result};

/// Up to this many keys become constants in the filter of a table.
const MOST_LISTED: usize = 1000;

/// Some keys of one axis. The result has them in their own order.
#[derive(Clone)]
pub enum Selector {
    All,
    Keys(Items),
    /// Both ends are included, and need not be keys.
    Range(Option<Items>, Option<Items>),
    Prefix(String),
    /// A condition on a column that is named `key`.
    Where(Expr),
    /// Places among the keys, from 0.
    Positions(Index),
    /// Those that any of these selects.
    Any(Vec<Selector>),
}

impl From<RangeFull> for Selector {
    fn from(_: RangeFull) -> Selector {
        Selector::All
    }
}

impl<T: Into<Items>> From<RangeInclusive<T>> for Selector {
    fn from(range: RangeInclusive<T>) -> Selector {
        let (first, last) = range.into_inner();
        Selector::Range(Some(first.into()), Some(last.into()))
    }
}

impl<T: Into<Items>> From<T> for Selector {
    fn from(keys: T) -> Selector {
        Selector::Keys(keys.into())
    }
}

impl Selector {
    fn has_positions(&self) -> bool {
        match self {
            Selector::Any(parts) => parts.iter().any(Selector::has_positions),
            _ => matches!(self, Selector::Positions(_)),
        }
    }

    /// A condition that holds at least for the keys that it selects, which are of this type.
    fn bound(&self, key: &Expr, ty: &DataType) -> Result<Expr> {
        let fits = |it: &Items| common_type(ty, it.vector.ty(), "keys").is_ok();
        let all = lit(true);
        Ok(match self {
            Selector::Keys(keys) if fits(keys) && keys.vector.len() <= MOST_LISTED => {
                let literal = |at| Expr::literal(keys.vector.get(at), keys.vector.ty().clone());
                key.is_in((0..keys.vector.len()).map(literal))
            }
            Selector::Range(first, last) => {
                let end = |it: &Option<Items>| {
                    it.as_ref().filter(|it| fits(it)).map(Items::literal).transpose()
                };
                let above = end(first)?.map_or(all.clone(), |first| key.ge(first));
                above & end(last)?.map_or(all, |last| key.le(last))
            }
            // As a range, which any store can search.
            Selector::Prefix(prefix) if *ty == DataType::String => {
                let raised = prefix.char_indices().rev().find_map(|(at, last)| {
                    Some(format!("{}{}", &prefix[..at], (last..=char::MAX).nth(1)?))
                });
                key.ge(lit(&**prefix)) & raised.map_or(all, |end| key.lt(lit(&*end)))
            }
            Selector::Any(parts) if parts.len() <= 16 => {
                parts.iter().try_fold(lit(false), |any, it| it.bound(key, ty).map(|it| any | it))?
            }
            _ => all,
        })
    }

    /// Ranges of positions, which rise and do not overlap.
    fn ranges(
        &self,
        keys: &SortedSet,
        axis: &str,
        settings: &Settings,
    ) -> Result<Vec<Range<usize>>> {
        let search = |items: &Items| {
            let [keys, sought] = items.sought_among(keys, &format!("{axis} keys"), settings)?;
            keys.search(&sought, settings)
        };
        let listed = |list: &Column| {
            (0..list.len())
                .map(|at| list.get(at).as_integer() as usize)
                .map(|at| at..at + 1)
                .collect()
        };
        let one = |range| Vec::from([range]);
        let found = match self {
            Selector::All => one(0..keys.len()),
            Selector::Keys(items) => {
                let found = search(items)?.into_iter().filter_map(|it| usize::try_from(it).ok());
                found.map(|at| at..at + 1).collect()
            }
            Selector::Range(first, last) => {
                let end = |items: &Option<Items>, open: usize, past: i32| {
                    let Some(items) = items else { return Ok(open) };
                    match (items.only()?, search(items)?.first()) {
                        (_, Some(&at)) => Ok(if at < 0 { !at } else { at + past } as usize),
                        _ => Err(Error::query("the end of a range cannot be null or NaN")),
                    }
                };
                one(end(first, 0, 0)?..end(last, keys.len(), 1)?)
            }
            Selector::Prefix(_) if *keys.ty() != DataType::String && !keys.is_empty() => {
                let why =
                    format!("a prefix selects strings, but the {axis} keys are {}", keys.ty());
                return Err(Error::query(why));
            }
            Selector::Prefix(prefix) => one(keys.starting_with(prefix.as_bytes())),
            Selector::Where(_) if keys.is_empty() => Vec::new(),
            Selector::Where(condition) => {
                let table =
                    Table::from_vectors(vec![("key".into(), Vector::clone(keys.vector()))])?;
                let passed = table.with_row_index("position", 0)?.filter(condition)?;
                listed(
                    &passed.select(["position"])?.whole(settings)?.columns()[0]
                        .to_column(settings)?,
                )
            }
            Selector::Positions(index) => match index.checked(keys.len(), axis)?.0 {
                Index::All => one(0..keys.len()),
                Index::Range { start, len, step: 1 } => one(start..start + len),
                Index::Range { start, len, step } => {
                    let each = (0..len as isize).map(|at| start.wrapping_add_signed(at * step));
                    each.map(|at| at..at + 1).collect()
                }
                Index::List(list) => listed(&list),
            },
            Selector::Any(parts) => {
                let each = parts.iter().map(|it| it.ranges(keys, axis, settings));
                each.collect::<Result<Vec<_>>>()?.concat()
            }
        };
        Ok(merged(found))
    }

    /// The keys that it selects, and where they are.
    fn chosen(
        &self,
        keys: &SortedSet,
        axis: &str,
        settings: &Settings,
    ) -> Result<(SortedSet, Index)> {
        Ok(match &self.ranges(keys, axis, settings)?[..] {
            [] => (keys.slice(0..0), (0..0).into()),
            [range] => (keys.slice(range.clone()), range.clone().into()),
            ranges => {
                let each = ranges.iter().cloned().flatten().map(|at| at as i32);
                let list = Column::from(each.collect::<Vec<_>>());
                (keys.subset(&Series::from(list.clone()), settings)?, Index::List(list))
            }
        })
    }
}

fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    ranges
}

impl Assoc {
    /// The entries in some rows and some columns. Of a bound table, little more than those is read.
    pub fn select(
        &self,
        rows: impl Into<Selector>,
        columns: impl Into<Selector>,
        settings: &Settings,
    ) -> Result<Assoc> {
        let selectors: [Selector; 2] = [rows.into(), columns.into()];
        let own = match self.state() {
            _ if selectors.iter().any(Selector::has_positions) => self.tight(settings)?,
            State::Bound(table, rules) => {
                let types = self.types();
                let bound = |axis: usize| selectors[axis].bound(&col(TRIPLE[axis]), &types[axis]);
                Keyed::read(&table.filter(bound(0)? & bound(1)?)?, &rules, settings)?
            }
            _ => self.keyed(settings)?,
        };
        let chosen = |axis: usize| selectors[axis].chosen(&own.keys[axis], AXES[axis], settings);
        let ((row_keys, rows), (column_keys, columns)) = (chosen(0)?, chosen(1)?);
        let matrix = own.matrix.extract(&rows, &columns)?;
        Ok(Keyed { keys: [row_keys, column_keys], matrix, ..own }.into())
    }

    /// The value at one place, as a vector of one row.
    pub fn get(
        &self,
        row: impl Into<Items>,
        column: impl Into<Items>,
        settings: &Settings,
    ) -> Result<Option<Vector>> {
        let keys: [Items; 2] = [row.into(), column.into()];
        keys.iter().try_for_each(|key| key.only().map(drop))?;
        let [row, column] = keys;
        self.select(row, column, settings)?.first_value(settings)
    }

    /// The value of its first entry, as a vector of one row.
    pub fn first_value(&self, settings: &Settings) -> Result<Option<Vector>> {
        let own = self.keyed(settings)?;
        let matrix = own.matrix.compressed(settings)?.sorted(settings)?;
        if matrix.pattern().entries() == 0 {
            return Ok(None);
        }
        own.values(matrix.values().stored(1, settings)?.column().clone(), settings)
            .map(|it| Some(it.slice(0, 1)))
    }
}
