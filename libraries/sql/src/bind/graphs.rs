//! The graph algorithms in `FROM`, which are transducers made for the columns of their table.

use spelter_sparse::edge_table::Query;
use spelter_table::term::Term;
use spelter_table::{DataType, Error, Field, Result, Value};
use sqlparser::ast::{Expr, FunctionArg, TableAlias};

use super::Binder;
use super::joins::Relation;
use super::transducers::{Feed, written};
use crate::syntax::Input;

impl<'a> Binder<'a> {
    /// `bfs(TABLE edges, source => 'ann')`. With `PARTITION BY`, each partition is a graph.
    pub(super) fn graph_query(
        &mut self,
        name: &str,
        query: Query,
        args: &'a [FunctionArg],
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let mut args = written(args)?;
        let table = self.table_among(name, &mut args, true)?;
        let Some((table, input)) = table.and_then(|it| Some((it, Input::of(it)?))) else {
            let form = format!("{name}(TABLE edges) or {name}((SELECT a, b FROM ..))");
            return Err(Error::query(format!("`{name}` needs a table of edges, as in {form}")));
        };
        let fed = self.fed(input);
        let (feed, scope) = self.at(table, fed)?;
        let mut constants = Vec::new();
        for (option, expr) in args {
            constants.push(match (option, expr) {
                (Some(option), Expr::Identifier(column)) if query.names_a_column(&option.value) => {
                    (Some(option.value.clone()), Value::text(&column.value), DataType::String)
                }
                _ => self.passed_constant(option, expr)?,
            });
        }
        let is_free = |term: &Term| feed.partition.iter().all(|key| key.1 != *term);
        let columns: Vec<_> = scope.starred().filter(|(_, term)| is_free(term)).collect();
        let fields = columns
            .iter()
            .map(|(entry, term)| Field { name: entry.name.clone(), ty: term.ty().clone() });
        let (transducer, read) =
            query.with_constants(constants).bound(&fields.collect::<Vec<_>>())?;
        let args = read.iter().map(|&at| columns[at].1.clone()).collect();
        let plan = self.applied(&transducer, Feed { args, ..feed }, Vec::new())?;
        self.relation(plan, name, alias)
    }
}
