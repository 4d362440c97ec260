//! The graph algorithms, from SQL and from Rust's tables.

use spelter_sparse::edge_table::Query;
use spelter_sql::Parameters;

use crate::{answer, cells, session};

#[test]
fn each_algorithm_reads_a_table_of_edges() {
    let (mut session, none) = (session(), Parameters::default());
    let roads = "VALUES ('a', 'b', 1), ('b', 'c', 2), ('a', 'c', 9), ('d', 'e', 1), ('e', 'd', 1)";
    session.run(&format!("CREATE TABLE roads AS FROM ({roads}) AS t(a, b, km)"), &none).unwrap();
    for (query, expected) in [
        ("FROM bfs(roads, 'b') WHERE hops IS NOT NULL", "b 0, c 1"),
        ("SELECT max(distance) FROM sssp(TABLE roads, source => 'c', directed => false)", "3.0"),
        ("FROM pagerank((FROM roads WHERE a > 'c'))", "d 0.5, e 0.5"),
        ("FROM components(roads)", "a 0, b 0, c 0, d 1, e 1"),
        ("FROM triangles(roads)", "1"),
    ] {
        assert_eq!(answer(&mut session, query, &none).unwrap(), expected);
    }
    let roads = session.run("FROM roads", &none).unwrap().unwrap();
    let distances = Query::sssp("a").with("weight", None::<&str>).on(&roads).unwrap();
    assert_eq!(cells(&distances).unwrap()[2], ["c", "1.0"]);
}
