//! Functions, aggregates and transducers that a host defines.

use spelter::{Fragment, Literal};
use spelter_sql::{Parameters, Session};
use spelter_table::{UserAggregate, UserFunction, UserMonoid};

use crate::{answer, session};

fn plain(session: &mut Session, query: &str) -> String {
    let table =
        "WITH t(k, n, s) AS (VALUES (1, 4, 'ab'), (1, NULL, 'cd'), (2, -3, NULL), (1, 5, 'e'))";
    let outcome = answer(session, &format!("{table} {query}"), &Parameters::default());
    outcome.unwrap_or_else(|error| error.message)
}

fn fragment(text: &str) -> Fragment {
    Fragment::parse("f", text).unwrap()
}

#[test]
fn a_fragment_is_a_function() {
    let mut session = session();
    session.define("Share", &fragment("|whole: i64, parts: i64| whole / parts"));
    session.define("positive", &fragment("|n: i32| {n > 0, n}"));
    assert_eq!(plain(&mut session, "SELECT share(20, n) FROM t"), "5, NULL, -6, 4");
    assert_eq!(
        plain(&mut session, "SELECT share(parts => 2, whole => n) FROM t"),
        "2, NULL, -1, 2"
    );
    assert_eq!(plain(&mut session, "SELECT positive(n) FROM t"), "4, NULL, NULL, 5");
    assert_eq!(plain(&mut session, "SELECT share(1, n - 4) FROM t WHERE n > 4"), "1");
    assert!(plain(&mut session, "SELECT share(1, n - 4) FROM t").contains("zero"));
    assert_eq!(plain(&mut session, "SELECT share(1)"), "`share` takes 2 arguments, but is given 1");
    assert_eq!(plain(&mut session, "SELECT share(1, of => 2)"), "`share` needs a `parts`");
    assert_eq!(plain(&mut session, "SELECT share(date '1970-01-07', 2)"), "3");
    assert!(session.undefine("SHARE"));
    assert!(plain(&mut session, "SELECT share(1, 2)").starts_with("there is no function"));
}

#[test]
fn a_formula_of_expressions_takes_any_type() {
    let mut session = session();
    session.define("initial", UserFunction::of_exprs(|[s]| s.str().head(1).fill_null("?")));
    session.define("centred", UserFunction::of_exprs(|[x]| x.clone() - x.mean()));
    assert_eq!(plain(&mut session, "SELECT initial(s) FROM t"), "a, c, ?, e");
    assert!(plain(&mut session, "SELECT centred(n) FROM t").contains("cannot use an aggregate"));
}

#[test]
fn a_monoid_is_an_aggregate() {
    let mut session = session();
    let digits = fragment("|a: {i64, i64}, b: {i64, i64}| {a.$0 * b.$1 + b.$0, a.$1 * b.$1}");
    let digits = UserMonoid::new(&digits, &[Literal::from(0i64), Literal::from(1i64)]);
    let lift = [UserFunction::of_exprs(|[n]| n.abs()), UserFunction::of_exprs(|[_]| 10.into())];
    let number = UserFunction::of_exprs(|[number, _]| number);
    session.define("digits", UserAggregate::of_monoid(lift.into(), digits, number));
    let product = fragment("|a: i64, b: i64| a * b");
    session.define("times", UserMonoid::new(&product, &[Literal::from(1i64)]).commuting());
    assert_eq!(plain(&mut session, "SELECT digits(n), digits(n ORDER BY n) FROM t"), "435 345");
    assert_eq!(plain(&mut session, "SELECT times(n) FROM t GROUP BY k ORDER BY k"), "20, -3");
    assert_eq!(plain(&mut session, "SELECT times(n) FROM t WHERE n IS NULL"), "NULL");
    assert_eq!(
        plain(&mut session, "SELECT digits(n) OVER (ROWS 1 PRECEDING) FROM t"),
        "4, 4, 3, 35"
    );
}

#[test]
fn a_view_calls_the_function_that_has_the_name_then() {
    let (mut session, none) = (session(), Parameters::default());
    session.define("f", &fragment("|n: i64| n + 1L"));
    session.run("CREATE VIEW v AS SELECT f(1)", &none).unwrap();
    session.define("f", &fragment("|n: i64| n + 2L"));
    assert_eq!(plain(&mut session, "FROM v"), "3");
}
