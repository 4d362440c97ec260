//! What a host gives a session: tables, parameters, and the means to reach files.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use spelter_sql::{Parameter, Parameters, Session, Tables, explanation};
use spelter_table::storage::Resident;
use spelter_table::{Result, Table, Value};

use crate::{answer, cells, session};

fn batch(columns: &[(&str, &[i64])]) -> RecordBatch {
    let array = |values: &[i64]| Arc::new(Int64Array::from(values.to_vec())) as ArrayRef;
    RecordBatch::try_from_iter(columns.iter().map(|(name, values)| (name, array(values)))).unwrap()
}

fn table(batch: RecordBatch) -> Table {
    Table::from_arrow(batch.schema(), &[batch]).unwrap()
}

fn plain(session: &mut Session, script: &str) -> String {
    answer(session, script, &Parameters::default()).unwrap_or_else(|error| error.message)
}

#[test]
fn an_arrow_offset_is_heeded() {
    let mut session = session();
    session.register("t", table(batch(&[("x", &[1, 2, 3, 4, 5])]).slice(2, 3)));
    assert_eq!(plain(&mut session, "SELECT x + 10 FROM t"), "13, 14, 15");
}

#[test]
fn tables_that_share_columns_can_be_joined() {
    let mut session = session();
    let numbers = table(batch(&[("x", &[1, 2, 3])]));
    session.register("a", numbers.clone());
    session.register("B", numbers);
    let pairs = session.run("SELECT a.x, b.x FROM a, b WHERE a.x < b.x", &Parameters::default());
    session.register("pairs", pairs.unwrap().unwrap());
    let query = "SELECT p.x, q.x_1 FROM pairs p JOIN pairs q ON p.x_1 = q.x";
    assert_eq!(plain(&mut session, query), "1 3");
    assert_eq!(plain(&mut session, "INSERT INTO a VALUES (4); SELECT sum(x) FROM a"), "10");
    assert_eq!(plain(&mut session, "SELECT sum(x) FROM b"), "6");
    assert!(session.unregister("b") && !session.unregister("b"));
    assert_eq!(session.names(), ["a", "pairs"]);
}

#[test]
fn spelling_decides_between_columns_that_differ_in_case() {
    let mut session = session();
    session.register("t", table(batch(&[("ab", &[1]), ("AB", &[2])])));
    assert_eq!(plain(&mut session, "SELECT AB, t.ab FROM (FROM t) t"), "2 1");
    assert!(plain(&mut session, "SELECT Ab FROM t").contains("ambiguous"));
}

#[test]
fn a_host_makes_only_the_tables_that_are_named_and_each_once() {
    struct Host(RefCell<Vec<String>>);
    impl Tables for Host {
        fn names(&self) -> Vec<String> {
            ["Trips", "zones", "hidden"].map(String::from).into()
        }

        fn table(&self, name: &str) -> Result<Table> {
            self.0.borrow_mut().push(name.into());
            Ok(table(batch(&[("x", &[1, 2])])))
        }
    }
    let (host, none) = (Host(RefCell::default()), Parameters::default());
    let script = "FROM trips; WITH hidden AS (FROM TRIPS) SELECT count(*) FROM trips, hidden";
    let result = session().run_with(script, &none, &host).unwrap().unwrap();
    assert_eq!(cells(&result).unwrap(), [["4"]]);
    assert_eq!(*host.0.borrow(), ["Trips"]);
    let error = session().run_with("FROM zone", &none, &host).unwrap_err();
    assert_eq!(error.message, "there is no table `zone`; did you mean `zones`?");
}

#[test]
fn parameters_are_values() {
    let run = |query, parameters: Parameters| {
        answer(&mut session(), query, &parameters).unwrap_or_else(|error| error.message)
    };
    assert_eq!(run("SELECT ? - ?, '?' -- ?", [5, 3].into()), "2 ?");
    assert_eq!(run("SELECT $2 - $1, $2", [5, 3].into()), "-2 3");
    assert_eq!(run("CREATE TABLE t AS SELECT ? x; SELECT x - ? FROM t", [5, 3].into()), "2");
    assert_eq!(run("SELECT $Text", Parameters::default().with("text", "'; --")), "'; --");
    assert_eq!(run("SELECT date '2020-01-02' > ?", ["2020-01-01"].into()), "true");
    assert_eq!(run("SELECT ? IS NULL", [None::<i64>].into()), "true");
    assert_eq!(run("FROM range(?) LIMIT ? OFFSET ?", [9, 2, 4].into()), "4, 5");
    assert_eq!(
        run("SELECT x % $1 FROM range(9) t(x) GROUP BY x % $1 ORDER BY 1", [2].into()),
        "0, 1"
    );
    let lists = [Parameter::from(vec![1, 3]), Parameter::from(Vec::<i64>::new())];
    let query = "FROM range(5) t(x) WHERE x IN $1 AND x = ANY($1) AND x NOT IN $2 AND x < ALL($2)";
    assert_eq!(run(query, lists.into()), "1, 3");
    assert_eq!(run("SELECT ?", [1, 2].into()), "too many parameters: 2 given, 1 in the query");
    assert_eq!(run("SELECT ?, ?", [1].into()), "there is no value for parameter 2: 1 given");
    assert!(run("SELECT ?", [vec!["a"]].into()).contains("a list of VARCHAR"));
    assert!(run("FROM range(2) ORDER BY ?", [1].into()).contains("has no effect"));
    assert!(
        run("CREATE VIEW v AS SELECT ?; FROM v", [1].into()).contains("cannot have parameters")
    );
}

#[test]
fn files_are_the_hosts_to_read_and_write() {
    fn spelled(options: &[(String, Value)]) -> String {
        let value = |it: &Value| it.as_text().map_or(format!("{it:?}"), String::from);
        options.iter().map(|(name, it)| format!(" {name}={}", value(it))).collect()
    }
    let log = Arc::new(Mutex::new(Vec::new()));
    let (reads, writes) = (log.clone(), log.clone());
    let mut session = session()
        .with_files(Arc::new(move |format, paths, options| {
            reads.lock().unwrap().push(format!("{format:?} {paths:?}{}", spelled(options)));
            let batch = batch(&[("x", &[1, 2])]);
            Ok(Arc::new(Resident::from_arrow(batch.schema(), &[batch])?))
        }))
        .with_writer(Arc::new(move |table, path, format, options, _| {
            let rows = cells(table)?;
            writes
                .lock()
                .unwrap()
                .push(format!("{rows:?} {path:?} {format:?}{}", spelled(options)));
            Ok(rows.len() as u64)
        }));
    let script = "
        SELECT trips.x FROM 'data/trips.csv.gz', \"data/trips.csv.gz\" again;
        FROM READ_CSV(['a', 'b' || '.txt'], Delim = ';', header := false, skip => 1 + 1, part = 0.5,
                      names = ['p', 'q'], types = {'p': 'INT', Q: DATE});
        COPY (SELECT x * 2 FROM read_parquet('*.parquet')) TO 'out' (FORMAT CSV, HEADER, DELIMITER '|')";
    assert!(session.run(script, &Parameters::default()).unwrap().is_none());
    let expected = [
        r#"None ["data/trips.csv.gz"]"#,
        r#"Some("csv") ["a", "b.txt"] delim=; header=Bool(false) skip=Integer(2) part=Float(0.5) names=p names=q types.p=INT types.Q=DATE"#,
        r#"Some("parquet") ["*.parquet"]"#,
        r#"[["2"], ["4"]] "out" Some("csv") header=Bool(true) delimiter=|"#,
    ];
    assert_eq!(*log.lock().unwrap(), expected);
}

#[test]
fn scripts_are_cut_at_their_semicolons() {
    let script = "; SELECT ';' /* ; */ ;; -- ;\nFROM t";
    assert_eq!(Session::statements(script).unwrap(), ["SELECT ';'", "FROM t"]);
    for open in
        ["SELECT 1", "SELECT ';", "SELECT \";", "SELECT 1; /* ;", "SELECT $$;", "SELECT 1 -- ;"]
    {
        assert!(!Session::is_complete(open), "{open}");
    }
    assert!(Session::is_complete("SELECT 1; -- done") && Session::is_complete(""));

    let mut results = Vec::new();
    let script = "SELECT 1; CREATE VIEW v AS SELECT 2; FROM v; FROM w; SELECT 3";
    let outcome = session().run_each(script, &Parameters::default(), &mut |table| {
        results.extend(cells(&table)?);
        Ok(())
    });
    assert!(outcome.is_err());
    assert_eq!(results, [["1"], ["2"]]);
}

#[test]
fn a_plan_can_be_told_from_other_results() {
    let text =
        |query: &str| explanation(&session().run(query, &Parameters::default()).unwrap().unwrap());
    let query = "SELECT x FROM range(9876) t(x) WHERE x % 2 = 0";
    assert!(text(&format!("EXPLAIN {query}")).unwrap().contains("range"));
    assert!(text(&format!("EXPLAIN ANALYZE {query}")).unwrap().replace(',', "").contains("4938"));
    assert!(text("CREATE TABLE trips AS SELECT 1; EXPLAIN FROM trips").unwrap().contains("trips"));
    assert_eq!(text("VALUES ('physical_plan', 'text')"), None);
}
