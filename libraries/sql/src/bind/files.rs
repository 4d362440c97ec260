//! Functions that are tables, and the paths and options of files. The host does the reading.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use spelter_sparse::edge_table::Query;
use spelter_table::functions::cast;
use spelter_table::plan::Plan;
use spelter_table::source::Source;
use spelter_table::term::Term;
use spelter_table::{DataType, Error, Result, Value};
use sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, TableAlias,
};

use super::joins::Relation;
use super::scope::Scope;
use super::{Binder, Clause, table_name, unknown};
use crate::Callable;

type Options = Vec<(String, Value)>;

/// A file that a statement names twice is opened once.
pub(super) type Opened = FxHashMap<(Option<&'static str>, Vec<String>, Options), Arc<dyn Source>>;

const READERS: [(&str, &str); 11] = [
    ("read_database", "database"),
    ("read_csv", "csv"),
    ("read_csv_auto", "csv"),
    ("read_parquet", "parquet"),
    ("parquet_scan", "parquet"),
    ("read_json", "json"),
    ("read_json_auto", "json"),
    ("read_ndjson", "json"),
    ("read_ndjson_auto", "json"),
    ("read_arrow", "arrow"),
    ("read_ipc", "arrow"),
];

const GENERATORS: [&str; 6] =
    ["range", "generate_series", "unnest", "matrix_rows", "matrix_entries", "vector_entries"];

fn is_built_in(name: &str) -> bool {
    GENERATORS.contains(&name) || READERS.iter().any(|reader| reader.0 == name)
}

/// The name that a file has as a table. A database's URL ends in its table's.
pub(super) fn stem(path: &str) -> &str {
    if let Some((_, table)) = path.split_once('#').filter(|(url, _)| url.contains(':')) {
        return table;
    }
    let file = path.rsplit(['/', '\\']).next().unwrap_or(path);
    file.split('.').find(|part| !part.is_empty()).unwrap_or(file)
}

impl<'a> Binder<'a> {
    pub(super) fn table_function(
        &mut self,
        name: &'a ObjectName,
        args: &'a [FunctionArg],
        alias: Option<&TableAlias>,
    ) -> Result<Relation> {
        let name = table_name(name, self.text)?.to_ascii_lowercase();
        match self.context.callable(&name) {
            Some(Callable::Transducer(it)) => return self.transduced(&name, it, args, alias),
            Some(_) if !is_built_in(&name) => {
                let why = "gives values, not rows, so it cannot be called in FROM";
                return Err(Error::query(format!("`{name}` {why}")));
            }
            _ => {}
        }
        if let Some(query) = Query::named(&name) {
            return self.graph_query(&name, query, args, alias);
        }
        let format = READERS.iter().find(|reader| reader.0 == name).map(|reader| reader.1);
        if !is_built_in(&name) {
            let own = READERS.iter().map(|it| it.0).chain(GENERATORS).chain(Query::names());
            let known = self.context.callable_names(true).chain(own.map(|it| -> &str { it }));
            return Err(unknown("table function", &name, known));
        }
        let (mut unnamed, mut options) = (Vec::new(), Options::new());
        for arg in args {
            let (option, value) = match arg {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name, value),
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => match expr {
                    Expr::BinaryOp { left, op: BinaryOperator::Eq, right }
                        if let Expr::Identifier(name) = &**left =>
                    {
                        (name, &**right)
                    }
                    _ => {
                        unnamed.push(expr);
                        continue;
                    }
                },
                _ => return Err(Error::query(format!("`{name}` cannot take `*`"))),
            };
            if format.is_none() {
                return self.wrong(option, format!("`{name}` takes no options"));
            }
            self.option(option.value.to_ascii_lowercase(), value, &mut options)?;
        }
        if format.is_none() {
            return self.generated(&name, &unnamed, alias);
        }
        let [paths] = unnamed[..] else {
            return Err(Error::query(format!(
                "`{name}` takes a path or a list of them, and then options by name"
            )));
        };
        let paths = self
            .constants(paths, "a path")?
            .iter()
            .map(|path| self.path(path, paths))
            .collect::<Result<_>>()?;
        let plan = self.open(format, paths, options)?;
        self.relation(plan, &name, alias)
    }

    fn path(&self, path: &Term, expr: &Expr) -> Result<String> {
        match path.as_literal().and_then(Value::as_text) {
            Some(path) => Ok(path.into()),
            None => self.wrong(expr, format!("a path has to be a string, not {}", path.ty())),
        }
    }

    pub(super) fn open(
        &self,
        format: Option<&'static str>,
        paths: Vec<String>,
        options: Options,
    ) -> Result<Plan> {
        let opener = self.context.session.opener.as_ref();
        let open = opener.ok_or_else(|| Error::query("this session cannot read files"))?;
        let (mut files, key) = (self.context.files.borrow_mut(), (format, paths, options));
        let source = files.get(&key).cloned().map_or_else(|| open(format, &key.1, &key.2), Ok)?;
        files.insert(key, source.clone());
        Ok(Plan::scan(source))
    }

    /// The literals of a list, or the one that this comes to.
    pub(super) fn constants(&mut self, expr: &'a Expr, what: &'static str) -> Result<Vec<Term>> {
        let bind =
            |this: &mut Self| this.within(Scope::default(), Clause::Rows(what), |it| it.list(expr));
        match self.watching(bind)? {
            ((None, _), _) => Ok(vec![self.constant(expr, what)?]),
            ((Some(items), _), None) => {
                self.at(expr, items.into_iter().map(|it| self.evaluated(it)).collect())
            }
            (_, Some(_)) => self.wrong(expr, format!("{what} needs a constant, not a column")),
        }
    }

    fn option(&mut self, name: String, value: &'a Expr, options: &mut Options) -> Result<()> {
        match value {
            Expr::Identifier(word) => options.push((name, Value::text(&word.value))),
            Expr::Dictionary(fields) => {
                for field in fields {
                    self.option(format!("{name}.{}", field.key.value), &field.value, options)?;
                }
            }
            _ => {
                for term in self.constants(value, "an option")? {
                    let ty = match term.ty() {
                        DataType::Decimal { .. } => DataType::F64,
                        ty @ (DataType::Null
                        | DataType::Bool
                        | DataType::Integer(_)
                        | DataType::Float(_)) => ty.clone(),
                        _ => DataType::String,
                    };
                    let term =
                        self.at(value, cast(term, &ty).and_then(|term| self.evaluated(term)))?;
                    options.extend(term.as_literal().map(|value| (name.clone(), value.clone())));
                }
            }
        }
        Ok(())
    }

    /// The path, the format and the other options of a `COPY`.
    pub fn destination(
        &mut self,
        path: &'a Expr,
        written: &'a [(Ident, Option<Expr>)],
    ) -> Result<(String, Option<String>, Options)> {
        let mut options = Options::new();
        for (name, value) in written {
            let is_partitioned = name.value.eq_ignore_ascii_case("partition_by");
            self.refuse(name, &[(is_partitioned, "PARTITION_BY, which would write many files,")])?;
            let name = name.value.to_ascii_lowercase();
            match value {
                Some(value) => self.option(name, value, &mut options)?,
                None => options.push((name, Value::Bool(true))),
            }
        }
        let format = match options.iter().position(|option| option.0 == "format") {
            Some(index) => match options.remove(index).1.as_text() {
                Some(format) => Some(format.to_ascii_lowercase()),
                None => return Err(Error::query("FORMAT needs a name, such as CSV or PARQUET")),
            },
            None => None,
        };
        let target = self.constant(path, "a path")?;
        Ok((self.path(&target, path)?, format, options))
    }
}
