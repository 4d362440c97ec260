//! Where in the text an error is shown.

use spelter_sql::Parameters;
use spelter_table::{Error, ErrorKind};

fn failure(query: &str) -> Error {
    let mut session = crate::session();
    session.run(include_str!("files/tables.sql"), &Parameters::default()).unwrap();
    crate::answer(&mut session, query, &Parameters::default()).expect_err(query)
}

/// The place is between the marks.
fn check(kind: ErrorKind, marked: &[&str]) {
    for marked in marked {
        let query = marked.replace(['«', '»'], "");
        let error = failure(&query);
        let bytes =
            error.place.as_ref().unwrap_or_else(|| panic!("{marked}: {error}")).bytes.clone();
        let (start, end) = (bytes.start as usize, bytes.end as usize);
        let found = format!("{}«{}»{}", &query[..start], &query[start..end], &query[end..]);
        assert_eq!((found.as_str(), error.kind), (*marked, kind), "{error}");
    }
}

#[test]
fn mistakes_are_shown_at_the_smallest_part_that_has_them() {
    check(
        ErrorKind::Query,
        &[
            "SELECT id + «nme» FROM emp",
            "SELECT «e.nme» FROM emp e",
            "SELECT 1 FROM emp JOIN «dep» ON true",
            "SELECT 1 FROM «'trips.csv'»",
            "SELECT «uper»(name) FROM emp",
            "SELECT «dept» FROM emp, dept",
            "SELECT dept, 1 + «id» FROM emp GROUP BY dept",
            "SELECT «*» FROM pair GROUP BY a",
            "SELECT 1 + («hired * (2 + id)») FROM emp",
            "SELECT «(hired) * abs(-1)» FROM emp",
            "SELECT «sqrt(hired)» + 1 FROM emp",
            "SELECT «CAST((hired) AS boolean)» FROM emp",
            "SELECT «hired::decimal(4, 2)» FROM emp",
            "SELECT «extract(year FROM id)» FROM emp",
            "SELECT «hired NOT IN (1, 2)» FROM emp",
            "SELECT «hired IN (SELECT id FROM emp)» FROM emp",
            "SELECT «CASE WHEN true THEN hired ELSE 1 END» FROM emp",
            "SELECT 1 FROM emp WHERE id > 1 AND «hired»",
            "SELECT 1 FROM emp WHERE «sum(id)» > 1",
            "SELECT 1 UNION «SELECT» 1, 2",
            "VALUES (1), (2), («date '2020-01-01'»), (3)",
            "FROM (SELECT 1 FROM (SELECT 1 + «)»)",
            "SELECT 1; SELECT «x»",
            "SELECT «'»abc",
        ],
    );
}

#[test]
fn places_count_bytes() {
    check(
        ErrorKind::Query,
        &[
            "SELECT 'żółć 🦀', /* ü\r\n é */\tname AS \"ß\",\n«größe» FROM emp",
            "\u{feff}SELECT 'é', «x»",
        ],
    );
}

#[test]
fn faults_are_shown_where_they_arise() {
    check(
        ErrorKind::Fault,
        &[
            "SELECT 1 + «name::int» FROM emp",
            "SELECT id FROM emp WHERE «id * 2000000000» - 1 <> boss",
            "SELECT sum(«id // (id - 1)») FROM emp GROUP BY dept",
            "VALUES (1), («'x'::int»)",
        ],
    );
}

#[test]
fn a_report_has_the_line_and_a_mark() {
    let report = failure("SELECT id,\n  'é', nme\nFROM emp").to_string();
    let lines = [
        "error: there is no column `nme`; did you mean `name`?",
        " --> query:2:8",
        "  |",
        "2 |   'é', nme",
        "  |        ^^^",
    ];
    assert_eq!(report, lines.join("\n"));
}
