//! A graph and a table. The graph is kept as templates on the table's rows, so it costs nothing
//! until it is asked for, and dropping a row drops that row's triples.

use std::path::Path;
use std::sync::{Arc, LazyLock, OnceLock};

use spelter::Settings;
use spelter_stores::parts::{listed, quoted};
use spelter_table::term::Term;
use spelter_table::{Error, Result, Table};

use super::Matched;
use crate::relation::{Keeping, Name, Relation, Scene, Triple, is_hidden};
use crate::sparql::add_instances;
use crate::store::{Builder, Prefixes};
use crate::values::columns;
use crate::{Answer, Graph, Solutions, format_of};

/// It never changes, and cloning it is cheap.
#[derive(Clone)]
pub struct Pair {
    pub(super) rows: Relation,
    /// The part of its graph that follows its rows.
    pub(super) templates: Vec<Template>,
    /// The rest of its graph.
    pub(super) pieces: Vec<Piece>,
    graph: Arc<OnceLock<Graph>>,
    /// The graph that was last matched on, in which `EXISTS` looks.
    pub(super) home: Graph,
    pub(super) prefixes: Prefixes,
    /// The patterns that it comes from, which others may reuse while it lives.
    pub(super) matched: Vec<Arc<Matched>>,
    /// Its rows are just the solutions of the last of those.
    pub(super) is_match: bool,
    /// Its graph is what it is for.
    pub(super) shows_graph: bool,
}

#[derive(Clone)]
pub(super) struct Template {
    pub triples: Vec<Triple>,
    pub source: Graph,
    /// Some of what the triples become may not be in the source, and those do not count.
    pub needs_checking: bool,
}

#[derive(Clone)]
pub(super) enum Piece {
    Whole(Graph),
    Made(Arc<(Relation, Vec<Template>)>),
}

/// How two tables become one. The graphs are united.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combination {
    /// On the variables that they share.
    Join,
    /// They may share no variable.
    Cross,
    /// As `OPTIONAL`, `UNION` and `MINUS`. The last keeps only the first graph.
    Optional,
    Union,
    Minus,
}

impl Combination {
    pub fn named(name: &str) -> Option<Combination> {
        use Combination::*;
        [Join, Cross, Optional, Union, Minus]
            .into_iter()
            .find(|it| format!("{it:?}").eq_ignore_ascii_case(name))
    }
}

impl From<Graph> for Pair {
    /// Its table has one row and no columns.
    fn from(graph: Graph) -> Pair {
        Pair {
            rows: Relation::unit(),
            templates: Vec::new(),
            pieces: vec![Piece::Whole(graph.clone())],
            graph: Arc::default(),
            prefixes: graph.0.prefixes.clone(),
            home: graph,
            matched: Vec::new(),
            is_match: false,
            shows_graph: true,
        }
    }
}

impl Pair {
    /// With an empty graph. Each column is a variable, with `_` for what a variable's name cannot have.
    /// The strings of the columns in `iris` are IRIs.
    pub fn of_table(table: &Table, iris: &[&str]) -> Result<Pair> {
        static EMPTY: LazyLock<Result<Graph>> =
            LazyLock::new(|| Builder::new(&Settings::default()).finish(Vec::new()));
        let (plan, mut variables) = (table.plan().shared(), Vec::<(Name, _)>::new());
        for column in plan.columns() {
            let name: String =
                column.name.chars().map(|it| if it.is_alphanumeric() { it } else { '_' }).collect();
            let name: Name = if name.is_empty() { "_".into() } else { name.into() };
            if variables.iter().any(|it| it.0 == name) {
                return Err(Error::query(format!(
                    "two columns would both be the variable ?{name}"
                )));
            }
            let holds_iris = iris.contains(&&*column.name) || iris.contains(&&*name);
            variables.push((name, columns::imported(column.term(), holds_iris)));
        }
        let is_known = |name: &str| {
            table.columns().contains(&name) || variables.iter().any(|it| &*it.0 == name)
        };
        if let Some(name) = iris.iter().find(|it| !is_known(it)) {
            let known = listed(table.columns().into_iter());
            return Err(Error::query(format!(
                "there is no column {}; there are {known}",
                quoted(name)
            )));
        }
        let pair = Pair { pieces: Vec::new(), ..Pair::from(EMPTY.clone()?) };
        Ok(pair.with(Relation::of_plan(plan, variables)?))
    }

    /// The same templates and pieces, on other rows.
    pub(super) fn with(&self, rows: Relation) -> Pair {
        Pair { rows, graph: Arc::default(), is_match: false, shows_graph: false, ..self.clone() }
    }

    /// With a graph that no longer follows its rows, and with no hidden variables.
    pub(super) fn settled(&self) -> Pair {
        let mut pair = self.with(self.rows.again().retain(|it| !is_hidden(it)));
        let templates = std::mem::take(&mut pair.templates);
        pair.pieces.extend(
            (!templates.is_empty()).then(|| Piece::Made(Arc::new((self.rows.clone(), templates)))),
        );
        pair
    }

    pub fn variables(&self) -> Vec<&str> {
        self.rows.variables.names().filter(|it| !is_hidden(it)).map(|it| &**it).collect()
    }

    pub fn solutions(&self) -> Solutions {
        Solutions(self.rows.clone().retain(|it| !is_hidden(it)))
    }

    /// It is made when it is first asked for.
    pub fn graph(&self, settings: &Settings) -> Result<Graph> {
        let pieces = self.settled().pieces;
        if let Some(graph) = self.graph.get() {
            return Ok(graph.clone());
        } else if let [Piece::Whole(graph)] = &pieces[..] {
            return Ok(graph.clone());
        }
        let mut builder = Builder::new(settings);
        for piece in pieces {
            match piece {
                Piece::Whole(graph) => builder.add_graph(&graph)?,
                Piece::Made(made) => {
                    made.1.iter().try_for_each(|it| it.add_to(&mut builder, &made.0, settings))?
                }
            }
        }
        let graph = builder.finish(self.prefixes.clone())?;
        Ok(self.graph.get_or_init(|| graph).clone())
    }

    /// Its graph if it is one that was read or constructed, and else its table.
    pub fn answer(&self, settings: &Settings) -> Result<Answer> {
        Ok(if self.shows_graph {
            Answer::Graph(self.graph(settings)?)
        } else {
            Answer::Solutions(self.solutions())
        })
    }

    /// Its graph, if the file is named as RDF, and else its table.
    pub fn write(&self, path: &Path, settings: &Settings) -> Result<()> {
        match format_of(path) {
            Ok(format) => self.graph(settings)?.write(path, Some(format), settings),
            Err(_) => spelter_stores::write(
                &self.answer(settings)?.table(settings)?,
                path,
                None,
                &[],
                settings,
            )
            .map(drop),
        }
    }

    /// The plan of its table, after a line for each pattern that reuses another's result.
    pub fn explain(&self) -> Result<String> {
        let reused = self.matched.iter().filter_map(|it| it.note());
        let plan = self.solutions().0.again().table_of(columns::exported)?.explain()?;
        Ok(reused.chain([plan]).collect::<Vec<_>>().join("\n"))
    }

    pub fn distinct(&self) -> Result<Pair> {
        let settled = self.settled();
        Ok(settled.with(settled.rows.clone().distinct(true)?))
    }

    /// Runs it at once, so that its graph and its table have the same rows.
    pub fn slice(&self, offset: usize, count: Option<usize>, settings: &Settings) -> Result<Pair> {
        let rows = self.rows.again().slice(offset, count, None)?;
        Ok(self.with(if self.templates.is_empty() { rows } else { rows.kept(settings)? }))
    }

    /// Runs it, and keeps its rows for all that is made from it, and for the patterns that it subsumes.
    pub fn load(&self, settings: &Settings) -> Result<Pair> {
        let mut pair = Pair { rows: self.rows.again().kept(settings)?, ..self.clone() };
        if let Some(last) = pair.matched.last_mut().filter(|_| self.is_match) {
            *last = last.kept_as(&pair.rows);
        }
        Ok(pair)
    }

    pub fn combine(&self, how: Combination, other: &Pair) -> Result<Pair> {
        let (own, others) = (self.variables(), other.variables());
        let shared: Vec<Name> =
            own.iter().filter(|it| others.contains(it)).map(|it| Name::from(*it)).collect();
        // A pair that is joined with itself must not be joined on its hidden variables.
        let is_akin = other
            .rows
            .variables
            .names()
            .any(|it| is_hidden(it) && self.rows.variables.find(it).is_some());
        let (mut left, mut right) =
            (self.clone(), if is_akin { other.settled() } else { other.clone() });
        let rows = match how {
            Combination::Cross if !shared.is_empty() => {
                return Err(Error::query(format!(
                    "both sides of `cross` have ?{}; `join` matches them on it",
                    shared[0]
                )));
            }
            Combination::Join | Combination::Cross => left.rows.again().join(right.rows.again())?,
            Combination::Optional => {
                right = right.with(left.rows.again().join(right.rows.again())?).settled();
                let rows = other.rows.again().retain(|it| !is_hidden(it));
                left.rows.again().beside(Keeping::Optional, rows, |_| Ok(Term::truth(true)))?
            }
            Combination::Union => {
                (left, right) = (left.settled(), right.settled());
                Relation::union(vec![left.rows.again(), right.rows.again()])?
            }
            Combination::Minus => {
                (right.templates, right.pieces) = Default::default();
                left.rows.again().minus(right.rows.again(), &shared)?
            }
        };
        let mut pair = left.with(rows);
        pair.shows_graph = self.shows_graph && other.shows_graph;
        pair.home = if self.home.is_empty() { right.home } else { pair.home };
        pair.templates.extend(right.templates);
        let is_same = |pair: (&Piece, &Piece)| match pair {
            (Piece::Whole(a), Piece::Whole(b)) => Arc::ptr_eq(&a.0, &b.0),
            (Piece::Made(a), Piece::Made(b)) => Arc::ptr_eq(a, b),
            _ => false,
        };
        pair.pieces.extend(
            right
                .pieces
                .into_iter()
                .filter(|new| !left.pieces.iter().any(|own| is_same((own, new)))),
        );
        pair.prefixes.extend(
            right.prefixes.into_iter().filter(|new| left.prefixes.iter().all(|own| own.0 != new.0)),
        );
        pair.matched.extend(
            right
                .matched
                .into_iter()
                .filter(|new| !left.matched.iter().any(|own| Arc::ptr_eq(own, new))),
        );
        Ok(pair)
    }
}

impl Template {
    fn add_to(&self, builder: &mut Builder, rows: &Relation, settings: &Settings) -> Result<()> {
        let (dictionary, statements) = (&self.source.0.dictionary, &*self.source.0.triples);
        if !self.needs_checking {
            return add_instances(builder, rows.again(), &self.triples, dictionary, settings);
        }
        let scene = Scene { dictionary, statements, graph: None, names: &[], settings };
        self.triples.chunks(1).try_for_each(|triple| {
            let rows = rows.again();
            let names = triple[0].iter().filter_map(|it| it.variable());
            let is_bound = Term::all(names.map(|it| rows.variables.get(it).is_bound()));
            add_instances(
                builder,
                scene.triples(rows.filter(is_bound)?, triple)?,
                triple,
                dictionary,
                settings,
            )
        })
    }
}
