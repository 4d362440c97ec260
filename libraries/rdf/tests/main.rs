//! The Rust API, against answers that plain loops work out. The Python tests compare with Oxigraph.

use std::collections::{BTreeMap, BTreeSet};

use spelter::Settings;
use spelter_rdf::{Answer, Combination, Graph, Options, Pair, RdfFormat, Step};
use spelter_table::storage::Vector;
use spelter_table::{DataType, ErrorKind, Table};

fn edges(nodes: i64) -> BTreeSet<(i64, i64)> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..2 * nodes).map(|_| (rng.i64(0..nodes), rng.i64(0..nodes))).collect()
}

fn graph(nodes: i64) -> Graph {
    let mut text = "@prefix : <urn:> .".to_owned();
    text.extend(edges(nodes).iter().map(|(a, b)| format!(":n{a} :to :n{b} .\n")));
    text.extend((0..nodes).map(|it| format!(":n{it} :number {it} .\n")));
    Graph::parse(&text, RdfFormat::Turtle, &Default::default(), &Settings::default()).unwrap()
}

fn integers(answer: Answer, settings: &Settings) -> Vec<Vec<i64>> {
    let batch = answer.table(settings).unwrap().whole(settings).unwrap();
    let cell = |column: &Vector, row| column.get(row).as_integer().unwrap() as i64;
    (0..batch.len()).map(|row| batch.columns().iter().map(|it| cell(it, row)).collect()).collect()
}

fn each_way(check: impl Fn(i64, &Graph, &Settings)) {
    for (nodes, threads, grain) in [(20, 1, None), (5000, 1, None), (5000, 3, Some(64))] {
        let mut settings = Settings::default();
        (settings.threads, settings.grain) = (threads, grain);
        check(nodes, &graph(nodes), &settings);
    }
}

#[test]
fn two_hops_are_counted() {
    each_way(|nodes, graph, settings| {
        let (edges, mut counts) = (edges(nodes), BTreeMap::new());
        for (a, b) in &edges {
            edges.range((*b, 0)..(b + 1, 0)).for_each(|_| *counts.entry(*a).or_insert(0) += 1);
        }
        let query =
            "SELECT ?n (COUNT(*) AS ?c) { ?a :to/:to [] ; :number ?n } GROUP BY ?n ORDER BY ?n";
        let found = integers(graph.query(query, &Options::default(), settings).unwrap(), settings);
        assert_eq!(found, counts.iter().map(|(a, count)| [*a, *count]).collect::<Vec<_>>());
    });
}

#[test]
fn a_path_reaches_what_a_search_does() {
    each_way(|nodes, graph, settings| {
        let edges = edges(nodes);
        let start = edges.last().unwrap().0;
        let (mut seen, mut waiting) = (BTreeSet::from([start]), vec![start]);
        while let Some(a) = waiting.pop() {
            let next = edges.range((a, 0)..(a + 1, 0)).map(|edge| edge.1);
            waiting.extend(next.filter(|b| seen.insert(*b)));
        }
        let query = format!("SELECT ?n {{ :n{start} :to*/:number ?n }} ORDER BY ?n");
        let answer = graph.query(&*query, &Options::default(), settings).unwrap();
        assert_eq!(integers(answer, settings).concat(), Vec::from_iter(seen));
    });
}

#[test]
fn a_pair_joins_a_table_and_is_matched_again() {
    each_way(|nodes, graph, settings| {
        let step = |pair: Pair, step, text| pair.apply(step, text, &Options::default(), settings);
        let evens = Vector::from_integers(DataType::I32, (0..nodes).step_by(2).collect());
        let evens = Pair::of_table(&Table::from_vectors(vec![("n".into(), evens)]).unwrap(), &[]);
        let pair = step(graph.clone().into(), Step::Match, "?a :number ?n ; :to ?b").unwrap();
        let pair = pair.combine(Combination::Join, &evens.unwrap()).unwrap();
        let pair = step(pair, Step::Match, "?x :to ?y").unwrap();
        let pair = step(pair, Step::Aggregate, "(COUNT(*) AS ?edges)").unwrap();
        let expected = edges(nodes).iter().filter(|edge| edge.0 % 2 == 0).count() as i64;
        assert_eq!(integers(pair.answer(settings).unwrap(), settings), [[expected]]);
    });
}

#[test]
fn a_cancelled_query_leaves_the_graph_usable() {
    let (graph, options, stopped) = (graph(5000), Options::default(), Settings::default());
    let count = |settings| {
        let answer = graph.query("SELECT (COUNT(*) AS ?n) { ?a :to [] }", &options, settings)?;
        answer.table(settings)?.item(settings)
    };
    stopped.cancel.cancel();
    assert_eq!(count(&stopped).unwrap_err().kind, ErrorKind::Cancelled);
    let settings = Settings::default();
    assert_eq!(count(&settings).unwrap().as_integer(), Some(edges(5000).len() as i128));
}
