//! Bulk-synchronous transducers as a Rust user writes them, against a plain search.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use spelter::{Fragment, Settings};
use spelter_table::transducer::{Bsp, Peer};
use spelter_table::{DataType, ErrorKind, Result, Table, Transducer, Value};

use crate::transducers::{columns, table};

const X: &[(&str, DataType)] = &[("x", DataType::I64)];
const EDGE: &[(&str, DataType)] = &[("i", DataType::I64), ("j", DataType::I64)];

/// Edges both ways, and the depth of each vertex that 0 reaches.
fn graph(vertices: i64) -> (Table, BTreeMap<i64, i64>) {
    let (mut rng, mut neighbours) = (fastrand::Rng::with_seed(1), BTreeMap::<_, Vec<_>>::new());
    for i in 0..vertices {
        let (i, j) = (i * 7, rng.i64(0..vertices) * 7);
        neighbours.entry(i).or_default().push(j);
        neighbours.entry(j).or_default().push(i);
    }
    let (mut depths, mut queue) = (BTreeMap::new(), VecDeque::from([(0, 0)]));
    while let Some((vertex, depth)) = queue.pop_front() {
        if let Entry::Vacant(unseen) = depths.entry(vertex) {
            unseen.insert(depth);
            queue.extend(neighbours[&vertex].iter().map(|&to| (to, depth + 1)));
        }
    }
    let edges = neighbours.iter().flat_map(|(&i, all)| all.iter().map(move |&j| (i, j)));
    let (i, j): (Vec<_>, Vec<_>) = edges.unzip();
    (table(&[("i", &i), ("j", &j)]), depths)
}

fn pairs(table: &Table, threads: usize) -> BTreeMap<i64, i64> {
    let found = columns(table, threads).unwrap();
    found[0].iter().copied().zip(found[1].iter().copied()).collect()
}

fn pair(row: Vec<Value>) -> [i128; 2] {
    [0, 1].map(|at| row[at].as_integer().unwrap())
}

async fn search(mut peer: Peer) -> Result<()> {
    let peers = peer.peers() as i128;
    for [i, j] in peer.rows().map(pair) {
        peer.send(i % peers, [i, j])?;
    }
    peer.sync(false).await;
    let (mut graph, mut depths) = (BTreeMap::<_, Vec<_>>::new(), BTreeMap::new());
    peer.receive().map(pair).for_each(|[i, j]| graph.entry(i).or_default().push(j));
    peer.send(0, [0, 0])?;
    while !peer.sync(true).await {
        for [node, depth] in peer.receive().map(pair) {
            if let Entry::Vacant(unseen) = depths.entry(node) {
                unseen.insert(depth);
                graph[&node].iter().try_for_each(|&to| peer.send(to % peers, [to, depth + 1]))?;
            }
        }
    }
    depths.into_iter().try_for_each(|(node, depth)| peer.write([node, depth]))
}

#[test]
fn any_peers_search_on_any_threads() {
    let (edges, depths) = graph(3000);
    assert!(depths.len() > 100);
    for (peers, threads) in [(1, 2), (2, 1), (5, 3), (200, 2)] {
        let bsp = Bsp::new(EDGE).unwrap().peers(peers).unwrap();
        let bfs = Transducer::of_peers("bfs", EDGE, EDGE, bsp, search).unwrap();
        assert_eq!(pairs(&edges.transduce(&bfs.call()).unwrap(), threads), depths);
    }
}

#[test]
fn the_manuals_step_searches_with_an_instance_for_each_vertex() {
    let manual = include_str!("../../../docs/bsp.md");
    let text = manual.split("```text").nth(1).unwrap().split("```").next().unwrap();
    let (bsp, fragment) = (Bsp::new(&[]).unwrap(), Fragment::parse("bfs", text).unwrap());
    let bfs = Transducer::of_step(&EDGE[1..], X, bsp, &fragment).unwrap();
    let call = bfs.call().partition_by(["i"]).constant("source", 0.into(), DataType::I64);
    let (edges, depths) = graph(40_000);
    for threads in [1, 3] {
        assert_eq!(pairs(&edges.transduce(&call).unwrap(), threads), depths);
    }
}

fn stepped(text: &str) -> Result<Vec<Vec<i64>>> {
    let (bsp, fragment) = (Bsp::new(X)?.peers(3)?, Fragment::parse("step", text)?);
    columns(&Transducer::of_step(&[], X, bsp, &fragment)?.call().table()?, 2)
}

#[test]
fn a_step_keeps_its_state_and_is_checked() {
    let step = |vote: &str, sent: &str| {
        stepped(&format!(
            "|x: vec[i64], s: {{i64, i8}}, bsp: {{i64, i64, i64, bool}}|
            let total = s.$0 * 10L + sum(x);
            {{{vote}, {{total, s.$1 + 1c}}, [{sent}], map(rangeiter(0L, i64(s.$1 == 2c), 1L), |i| {{total}})}}"
        ))
    };
    let (vote, sent) = ("select(s.$1 == 2c, 2, 0)", "{(bsp.$0 + 1L) % bsp.$1, bsp.$0 + bsp.$2}");
    assert_eq!(step(vote, sent).unwrap(), [[23, 1, 12]]);
    for (vote, sent, why) in [
        ("3", sent, "has to vote"),
        ("true", sent, "an i32 vote"),
        (vote, "{3L, 0L}", "its peers are 0 to 2"),
        (vote, "{0L, 0.5}", "has to send"),
    ] {
        let error = step(vote, sent).unwrap_err();
        assert!(error.message.contains(why), "{error}");
    }
}

#[test]
fn batches_and_rows_arrive_in_order() {
    let bsp = Bsp::new(X).unwrap().peers(2).unwrap();
    let deal = Transducer::of_peers("deal", X, X, bsp, async |mut peer| {
        peer.send(0, [-1])?;
        for batch in peer.batches()? {
            let batch = batch?;
            let to: Int64Array = batch.column(0).as_primitive::<Int64Type>().unary(|x| x % 2);
            peer.send_batch(&to, &batch)?;
        }
        peer.sync(false).await;
        peer.write([100 + peer.superstep()])?;
        peer.emit(&peer.receive_batch()?)
    });
    let dealt = table(&[("x", &[1, 2, 3, 4, 5, 6])]).transduce(&deal.unwrap().call()).unwrap();
    assert_eq!(columns(&dealt, 2).unwrap(), [[101, -1, 2, -1, 4, 6, 101, 1, 3, 5]]);
}

#[test]
fn a_peer_that_goes_wrong_stops_the_run() {
    let cancel = Arc::new(Settings::default());
    let whys =
        ["panicked: no", "may await nothing", "has to send (x)", "its peers are", "50 supersteps"];
    for case in 0..=whys.len() {
        let (bsp, own) =
            (Bsp::new(X).unwrap().peers(4).unwrap().max_supersteps(50), cancel.clone());
        let wrong = Transducer::of_peers("wrong", &[], X, bsp, move |mut peer| {
            let settings = own.clone();
            async move {
                while !peer.sync(false).await {
                    match case {
                        _ if peer.id() != 2.into() => {}
                        0 => panic!("no"),
                        1 => std::future::pending().await,
                        2 => _ = peer.send(0, ["text"]),
                        3 => peer.send(4, [1])?,
                        4 => {}
                        _ => settings.cancel.cancel(),
                    }
                }
                Ok(())
            }
        });
        let error = wrong.unwrap().call().table().unwrap().run(&cancel).unwrap_err();
        match whys.get(case) {
            Some(why) => assert!(error.message.contains(why), "{error}"),
            None => assert_eq!(error.kind, ErrorKind::Cancelled),
        }
    }
}
