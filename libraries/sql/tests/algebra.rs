//! Vectors and matrices from Rust. Python's tests check each function against NumPy and DuckDB.

use spelter::Settings;
use spelter_sql::{Parameter, Parameters};
use spelter_table::{Expr, col, lit, vector};

use crate::{answer, cells, session};

const LINE: &str = "CREATE TABLE t AS SELECT range AS x, 3 + 2 * range AS y FROM range(20000);";

#[test]
fn least_squares_is_one_statement() {
    let fit = "SELECT round(b[1], 6), round(b[2], 6) FROM (
        SELECT solve(sum(outer_product(v, v)), sum(v * y)) AS b FROM (SELECT [1, x] v, y FROM t))";
    let found = answer(&mut session(), &format!("{LINE} {fit}"), &Parameters::default());
    assert_eq!(found.unwrap(), "3.0 2.0");
}

#[test]
fn parameters_are_vectors_and_matrices() {
    let turn = Parameter::tensor(&[2, 2], &[0f32, -1.0, 1.0, 0.0]).unwrap();
    let parameters = Parameters::from([turn, vec![3f32, 4.0].into()]);
    let found = answer(&mut session(), "SELECT $1 @ $2, typeof($1 @ $2), norm($2)", &parameters);
    assert_eq!(found.unwrap(), "[-4.0, 3.0] FLOAT[2] 5.0");
    assert!(Parameter::tensor(&[2, 2], &[1.0]).is_err());
}

#[test]
fn the_table_api_finds_neighbours() {
    let table = session().run(&format!("{LINE} FROM t"), &Parameters::default()).unwrap().unwrap();
    let point = vector([lit(1), col("x"), col("y")]);
    let distance = point.linalg().distance(Expr::tensor(&[3], &[1.0, 10.2, 23.4]).unwrap());
    let nearest = table.sort([distance]).and_then(|it| it.head(2)?.select([point])).unwrap();
    assert_eq!(cells(&nearest).unwrap(), [["[1.0, 10.0, 23.0]"], ["[1.0, 11.0, 25.0]"]]);
}

#[test]
fn results_do_not_depend_on_the_threads() {
    let query = "WITH m AS (SELECT matrix_agg(v) X FROM (
            SELECT exp(ones(30) * sin(range)) || [cos(range)] AS v FROM range(20000)))
        SELECT transpose(X + 1) @ X, lstsq(transpose(transpose(X)[30:]), X) FROM m";
    let table = session().run(query, &Parameters::default()).unwrap().unwrap();
    let on = |threads| {
        let mut settings = Settings::default();
        settings.threads = threads;
        table.to_arrow(&settings).unwrap()
    };
    assert_eq!(on(1), on(3));
}
