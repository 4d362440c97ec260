//! The files of `files/`, each in a new session that has had `tables.sql`.
//!
//! Their results are DuckDB's: `check_files.py` runs the same files there.

use std::path::Path;

use spelter_sql::{Parameters, Session};
use spelter_table::Error;
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

struct Database(Session);

impl DB for Database {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let Some(table) = self.0.run(sql, &Parameters::default())? else {
            return Ok(DBOutput::StatementComplete(0));
        };
        let mut rows = crate::cells(&table)?;
        rows.iter_mut().flatten().filter(|it| it.is_empty()).for_each(|it| *it = "(empty)".into());
        Ok(DBOutput::Rows { types: vec![DefaultColumnType::Any; table.columns().len()], rows })
    }

    fn engine_name(&self) -> &str {
        "spelter"
    }
}

fn check(name: &str) {
    let mut runner = Runner::new(|| async {
        let mut session = crate::session();
        session.run(include_str!("files/tables.sql"), &Parameters::default())?;
        Ok(Database(session))
    });
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/files/{name}.slt"));
    let records = sqllogictest::parse_file(path).unwrap();
    let failures = records.into_iter().filter_map(|record| runner.run(record).err());
    let failures: Vec<String> = failures.map(|it| it.display(false).to_string()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

macro_rules! files {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name));
        }
    )*};
}

files! { expressions names select joins subqueries groups windows sets recursion pivots tables statements pitfalls errors }
