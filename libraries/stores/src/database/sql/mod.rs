//! Operations and terms as SQL. What differs between databases is in each one's [`Dialect`].

mod select;
mod terms;

use std::fmt::Debug;
use std::sync::Arc;

use spelter::Settings;
use spelter_table::plan::Monoid;
use spelter_table::source::Part;
use spelter_table::term::{Column, Term};
use spelter_table::{DataType, Error, Field, Result, Value};

pub use self::select::Select;
use super::Types;
use super::query::Refusal;
use crate::problem::quoted;

/// Makes a column of the aggregate that a template gives, with the fold's argument for each `$`.
pub type Aggregator<'a> = dyn FnMut(Column, &'static str) -> Term + 'a;

/// Two are equal if they are one database.
pub trait Dialect: Debug + PartialEq + Send + Sync + Sized + 'static {
    const NAME: &str;
    /// The template for whether two values are equal or both null.
    const SAME: &str;

    /// What `explain` calls the database.
    fn place(&self) -> String;

    fn constant(value: &Value, ty: &DataType) -> Result<Sql, Refusal>;

    /// As a value of this type has to be written to be found equal to another.
    fn equated(sql: &Sql, ty: &DataType) -> Sql;

    /// As it has to be written to be put in order.
    fn ordered(sql: &Sql, ty: &DataType) -> Sql;

    /// As it has to be written to be read, if it is computed.
    fn selected(sql: &Sql, ty: &DataType) -> Sql;

    /// A conversion or some arithmetic, from its arguments.
    fn computed(term: &Term, args: &[Sql]) -> Result<Sql, Refusal>;

    /// A sum, a minimum or a maximum, of an argument of this type, as this column.
    fn folded(
        monoid: &Monoid,
        of: &DataType,
        column: &Column,
        aggregate: &mut Aggregator,
    ) -> Option<Term>;

    /// A condition that fails if a column which is worked on has a value of another type.
    fn check(_stored: &Stored, _column: &Sql) -> Option<Sql> {
        None
    }

    /// As for a [request](super::query::Request::parts).
    fn parts(
        select: &Select<Self>,
        outputs: &[usize],
        rows: u64,
        settings: &Settings,
    ) -> Result<Vec<Part>>;
}

/// A table or a view.
#[derive(Clone, Debug)]
pub struct Described {
    pub name: String,
    /// What stands for it after `FROM`.
    pub reference: String,
    pub rows: u64,
    /// How many pages it is stored in, if a query can ask for some of them.
    pub pages: u64,
    pub columns: Vec<Stored>,
}

#[derive(Clone, Debug)]
pub struct Stored {
    pub field: Field,
    /// What follows its name to make it a value of the field's type.
    pub suffix: String,
    /// Whether the database sees the value that we do. If not, it can only be read.
    pub is_exact: bool,
    pub is_never_null: bool,
    /// The number of its own type, if values come without one.
    pub code: u32,
}

impl Described {
    pub fn expect_columns(&self, types: &Types) -> Result<()> {
        let is_missing = |name: &str| self.columns.iter().all(|it| *it.field.name != *name);
        match types.iter().find(|it| is_missing(&it.0)) {
            Some((name, _)) => Err(Error::query(format!("there is no column {}", quoted(name)))),
            None => Ok(()),
        }
    }
}

pub fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

#[derive(Clone, Debug)]
pub enum Piece {
    Text(&'static str),
    /// Text that the driver has escaped.
    Escaped(Arc<str>),
    Parameter(Value),
    /// A field of one of the query's tables.
    Column {
        table: usize,
        field: usize,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Sql(pub Vec<Piece>);

impl From<Piece> for Sql {
    fn from(piece: Piece) -> Sql {
        Sql(vec![piece])
    }
}

impl Sql {
    /// The template, with the next of `parts` for each `$`.
    pub fn of<'a>(template: &'static str, parts: impl IntoIterator<Item = &'a Sql>) -> Sql {
        let (mut pieces, mut parts) = (Vec::new(), parts.into_iter());
        for (at, text) in template.split('$').enumerate() {
            let part = (at > 0).then(|| parts.next()).flatten();
            pieces.extend(part.into_iter().flat_map(|part| part.0.iter().cloned()));
            pieces.push(Piece::Text(text));
        }
        Sql(pieces)
    }

    pub fn joined(parts: impl IntoIterator<Item = Sql>, separator: &'static str) -> Sql {
        let each =
            parts.into_iter().flat_map(|it| [Piece::Text(separator)].into_iter().chain(it.0));
        Sql(each.skip(1).collect())
    }
}
