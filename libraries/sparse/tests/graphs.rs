//! Graph algorithms and vertex programs, beside plain loops on lists of edges.

use std::collections::BTreeSet;

use spelter::{Column, Element, Lazy, Settings};
use spelter_sparse::graph::{self, Active, Kernel, PageRank, Rounds, VertexProgram};
use spelter_sparse::{Compressed, ErrorKind, Matrix, Monoid};

struct Graph {
    vertices: usize,
    edges: Vec<(usize, usize, f64)>,
}

fn listed<T: Element>(column: &Column) -> Vec<T> {
    column.as_slice().expect("it has that type").to_vec()
}

fn with_threads(threads: usize) -> Settings {
    let mut settings = Settings::default();
    settings.threads = threads;
    settings
}

impl Graph {
    /// Low vertices have most of the edges. Weights are exact in sums.
    fn random(seed: u64, vertices: usize, edges: usize, is_symmetric: bool) -> Graph {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut end = || (rng.f64().powi(3) * vertices as f64) as usize * 7919 % vertices;
        let mut pairs: BTreeSet<_> = (0..edges).map(|_| (end(), end())).collect();
        if is_symmetric {
            pairs.extend(pairs.clone().into_iter().map(|(from, to)| (to, from)));
        }
        let weighed =
            |(from, to): (usize, usize)| (from, to, ((from * to + from + to) % 37) as f64 / 4.0);
        Graph { vertices, edges: pairs.into_iter().map(weighed).collect() }
    }

    fn samples() -> impl Iterator<Item = Graph> {
        let sizes = [(1, 0), (1, 1), (9, 12), (300, 200), (300, 2000), (3000, 40_000)];
        let both = |(seed, (vertices, edges))| {
            [false, true].map(|it| Graph::random(seed, vertices, edges, it))
        };
        (0..).zip(sizes).flat_map(both)
    }

    fn matrix(&self) -> Matrix {
        let (from, to): (Vec<_>, Vec<_>) =
            self.edges.iter().map(|it| (it.0 as i64, it.1 as i64)).unzip();
        let weights: Vec<_> = self.edges.iter().map(|it| it.2).collect();
        let shape = (self.vertices, self.vertices);
        Compressed::from_entries(shape, from, to, weights, &Monoid::MIN, &Settings::default())
            .unwrap()
            .into()
    }

    /// Lowers each edge's target to what `offer` makes of its source and weight, until none falls.
    fn relaxed(&self, mut values: Vec<f64>, offer: impl Fn(f64, f64) -> f64) -> Vec<f64> {
        loop {
            let before = values.clone();
            for &(from, to, weight) in &self.edges {
                values[to] = values[to].min(offer(values[from], weight));
            }
            if values == before {
                return values;
            }
        }
    }

    fn at_source(&self) -> Vec<f64> {
        (0..self.vertices).map(|it| if it == 0 { 0.0 } else { f64::INFINITY }).collect()
    }

    fn distances(&self) -> Vec<f64> {
        self.relaxed(self.at_source(), |distance, weight| distance + weight)
    }

    fn undirected(&self) -> Graph {
        let both = self.edges.iter().flat_map(|&(from, to, _)| [(from, to, 1.0), (to, from, 1.0)]);
        Graph { vertices: self.vertices, edges: both.collect() }
    }
}

#[test]
fn searches_agree_with_relaxing_every_edge() {
    for graph in Graph::samples() {
        let hops = graph.relaxed(graph.at_source(), |hops, _| hops + 1.0);
        let hops: Vec<_> =
            hops.iter().map(|&it| if it.is_finite() { it as i32 } else { -1 }).collect();
        let matrix = graph.matrix();
        // Only a later search pulls.
        for settings in [1, 1, 3].map(with_threads) {
            assert_eq!(listed::<i32>(&graph::bfs(&matrix, 0, &settings).unwrap()), hops);
            assert_eq!(
                listed::<f64>(&graph::sssp(&matrix, 0, &settings).unwrap()),
                graph.distances()
            );
        }
    }
}

#[test]
fn negative_weights_work_unless_they_make_a_cycle() {
    let settings = Settings::default();
    for mut graph in Graph::samples() {
        let height = |vertex: usize| (vertex * 31 % 17) as f64;
        graph
            .edges
            .iter_mut()
            .for_each(|(from, to, weight)| *weight += height(*from) - height(*to));
        let distances = graph.distances();
        assert_eq!(listed::<f64>(&graph::sssp(&graph.matrix(), 0, &settings).unwrap()), distances);
        let last = distances.iter().rposition(|it| it.is_finite()).unwrap();
        graph.edges.push((last, 0, -distances[last] - 0.25));
        let error = graph::sssp(&graph.matrix(), 0, &settings).unwrap_err();
        assert!(error.message.contains("negative cycle"), "{error}");
    }
}

/// Each step down the handle brings the head nearer, and so all of its bristles.
#[test]
fn a_graph_that_defeats_the_sample_is_finished_by_the_heap() {
    let (handle, head) = (600, 600);
    let steps = (0..handle)
        .flat_map(|it| [(it, (it + 1) % handle, 1.0), (it, head, 5000.0 - 2.0 * it as f64)]);
    let bristles = (1..2000).map(|it| (head, head + it, (it * 37 % 101) as f64));
    let graph = Graph { vertices: head + 2000, edges: steps.chain(bristles).collect() };
    let found = graph::sssp(&graph.matrix(), 0, &Settings::default()).unwrap();
    assert_eq!(listed::<f64>(&found), graph.distances());
}

#[test]
fn components_are_numbered_by_their_least_vertices() {
    for graph in Graph::samples() {
        let own = (0..graph.vertices).map(|it| it as f64).collect();
        let least = graph.undirected().relaxed(own, |label, _| label);
        let roots: Vec<_> = (0..graph.vertices).filter(|&it| least[it] == it as f64).collect();
        let number = |&root: &f64| roots.binary_search(&(root as usize)).unwrap() as i32;
        let (numbers, matrix) = (least.iter().map(number).collect::<Vec<_>>(), graph.matrix());
        for settings in [1, 3].map(with_threads) {
            assert_eq!(listed::<i32>(&graph::components(&matrix, &settings).unwrap()), numbers);
        }
    }
}

#[test]
fn triangles_ignore_direction_and_loops() {
    for graph in Graph::samples() {
        let mut greater = vec![BTreeSet::new(); graph.vertices];
        for (from, to, _) in graph.undirected().edges.into_iter().filter(|it| it.0 < it.1) {
            greater[from].insert(to);
        }
        let shared = |own: &BTreeSet<usize>| {
            own.iter().map(|&it| own.intersection(&greater[it]).count()).sum::<usize>()
        };
        let count: usize = greater.iter().map(shared).sum();
        assert_eq!(graph::triangles(&graph.matrix(), &Settings::default()).unwrap(), count as u64);
    }
}

#[test]
fn ranks_are_a_fixed_point_with_the_same_bits_on_any_threads() {
    for graph in Graph::samples() {
        let matrix = graph.matrix();
        let run = |threads| {
            graph::pagerank(&matrix, &PageRank::default(), &with_threads(threads)).unwrap()
        };
        let (ranks, count) = (listed::<f64>(&run(1)), graph.vertices as f64);
        assert_eq!(listed::<f64>(&run(3)), ranks);
        let mut leaving = vec![0.0; graph.vertices];
        graph.edges.iter().for_each(|&(from, _, weight)| leaving[from] += weight);
        let dangles: f64 =
            ranks.iter().zip(&leaving).filter(|it| *it.1 == 0.0).map(|it| it.0).sum();
        let mut next = vec![(0.15 + 0.85 * dangles) / count; graph.vertices];
        for &(from, to, weight) in graph.edges.iter().filter(|it| it.2 > 0.0) {
            next[to] += 0.85 * ranks[from] * weight / leaving[from];
        }
        assert!(next.iter().zip(&ranks).map(|(a, b)| (a - b).abs()).sum::<f64>() < 1e-8);
    }
}

#[test]
fn a_vertex_program_is_text_or_closures() {
    let text =
        VertexProgram::new(Kernel::parse("|distance, weight| distance + weight"), Monoid::MIN);
    let scatter = |it: Lazy<'static, ((f64, i64), f64)>| {
        let (state, weight) = it.split();
        state.split().0 + weight
    };
    let counting = VertexProgram {
        apply: Some(Kernel::parse("|s, offer| if(offer < s.$0, {offer, s.$1 + 1L}, s)")),
        ..VertexProgram::new(Kernel::from_closure(scatter).unwrap(), Monoid::MIN)
    };
    for graph in Graph::samples() {
        let (matrix, distances) = (graph.matrix(), graph.distances());
        let state = [graph.at_source().into(), vec![0i64; graph.vertices].into()];
        let run = |program: &VertexProgram, state, active| {
            program
                .run(&matrix, state, &active, Rounds::UntilSettled, &Settings::default())
                .unwrap()
                .state
        };
        let from_source = Active::From(vec![0].into());
        assert_eq!(listed::<f64>(&run(&text, &state[..1], from_source.clone())[0]), distances);
        let (pushed, pulled) =
            (run(&counting, &state, from_source), run(&counting, &state, Active::Always));
        assert_eq!(listed::<f64>(&pushed[0]), distances);
        assert_eq!(listed::<i64>(&pushed[1]), listed::<i64>(&pulled[1]));
    }
}

#[test]
fn a_program_that_never_settles_is_stopped() {
    let matrix = Graph { vertices: 2, edges: vec![(0, 1, 1.0), (1, 0, 1.0)] }.matrix();
    let program = VertexProgram::new(Kernel::parse("|count, weight| count + 1L"), Monoid::MAX);
    let (state, settings) = ([vec![0i64, 0].into()], Settings::default());
    let run = |rounds| program.run(&matrix, &state, &Active::AllAtFirst, rounds, &settings);
    let outcome = run(Rounds::AtMost(7)).unwrap();
    assert_eq!(
        (listed::<i64>(&outcome.state[0]), outcome.rounds, outcome.is_settled),
        (vec![7, 7], 7, false)
    );
    assert!(run(Rounds::Within(7)).unwrap_err().message.contains("did not settle in 7 rounds"));
    assert!(run(Rounds::UntilSettled).unwrap_err().message.contains("in 10002 rounds"));
    std::thread::scope(|scope| {
        let endless = scope.spawn(|| run(Rounds::Within(u64::MAX)).unwrap_err().kind);
        std::thread::sleep(std::time::Duration::from_millis(50));
        settings.cancel.cancel();
        assert_eq!(endless.join().unwrap(), ErrorKind::Cancelled);
    });
}
