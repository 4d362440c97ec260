//! SPARQL 1.1 Query. `spargebra` parses it, and each part of its algebra becomes a relation.
//!
//! | Module | Job |
//! |---|---|
//! | `tokens`, `parse` | Limits on a text, and errors that say where they are |
//! | `scope` | Which variables a pattern or an expression has |
//! | `patterns`, `select`, `expressions` | Graph patterns, solution modifiers, and expressions |
//! | `graphs`, `answer` | The graphs and the results that queries give |

mod answer;
mod expressions;
mod graphs;
mod parse;
mod patterns;
mod scope;
mod select;
mod tokens;

use std::cell::OnceCell;
use std::sync::Arc;

use oxiri::Iri;
use oxrdf::NamedNode;
use spargebra::Query;
use spargebra::algebra::QueryDataset;
use spelter::Settings;
use spelter_table::{Error, Result, UserFunction};

pub use self::answer::{Answer, Solutions};
pub(crate) use self::graphs::add_instances;
pub use self::parse::Snippet;
pub(crate) use self::parse::{Piece, parsed};
pub(crate) use self::patterns::{INPUT, Planner};
pub(crate) use self::tokens::{Class, Token};
use crate::Graph;
use crate::relation::{Name, Relation, Scene};
use crate::store::{Builder, Statements};
use crate::terms::{Id, Spelt};
use crate::values::Datum;

/// What a query is read with.
#[derive(Clone, Default)]
pub struct Options {
    /// What its relative IRIs are resolved against.
    pub base: Option<String>,
    /// It may use these without declaring them, as it may those of the graph's files.
    pub prefixes: Vec<(String, String)>,
    /// It calls one as `kernel:name(..)`.
    pub functions: Vec<(String, UserFunction)>,
}

/// What holds throughout one query.
pub(crate) struct Context<'a> {
    graph: &'a Graph,
    default: Arc<Statements>,
    /// The named graphs, if the query says which.
    names: Option<Vec<Id>>,
    text: &'a Snippet,
    options: &'a Options,
    settings: &'a Settings,
    base: Option<&'a Iri<String>>,
    now: OnceCell<Datum>,
    /// It is part of the name of each variable that a blank node stands for.
    scope: u64,
    /// What [`INPUT`] stands for.
    pub input: Option<Relation>,
}

impl<'a> Context<'a> {
    pub fn new(
        graph: &'a Graph,
        query: &'a Query,
        text: &'a Snippet,
        options: &'a Options,
        settings: &'a Settings,
    ) -> Result<Context<'a>> {
        let (Query::Select { dataset, base_iri, .. }
        | Query::Construct { dataset, base_iri, .. }
        | Query::Describe { dataset, base_iri, .. }
        | Query::Ask { dataset, base_iri, .. }) = query;
        let (mut default, mut names) = (graph.0.triples.clone(), None);
        if let Some(QueryDataset { default: merged, named }) = dataset {
            let ids = |iris: &[NamedNode]| {
                let id = |iri: &NamedNode| {
                    let id = graph.0.dictionary.find(Spelt::iri(iri));
                    id.filter(|id| graph.0.names.binary_search(id).is_ok()).ok_or_else(|| {
                        let why = format!(
                            "the data has no graph named {iri}, and a query never fetches one"
                        );
                        text.error_at(why, |it| it.names(iri.as_str()))
                    })
                };
                let mut ids = iris.iter().map(id).collect::<Result<Vec<Id>>>()?;
                ids.sort_unstable();
                ids.dedup();
                Ok::<_, Error>(ids)
            };
            default = graph.merge_of(&ids(merged)?, settings)?;
            names = named.as_deref().map(ids).transpose()?;
        }
        let (base, scope) = (base_iri.as_ref(), crate::values::formula::next_number());
        let (now, input) = Default::default();
        Ok(Context { graph, default, names, text, options, settings, base, now, scope, input })
    }

    /// For the default graph.
    pub fn planner(&self) -> Planner<'_> {
        let (dataset, settings) = (&self.graph.0, self.settings);
        let (dictionary, names) =
            (&dataset.dictionary, self.names.as_ref().unwrap_or(&dataset.names));
        let scene = Scene { dictionary, statements: &self.default, graph: None, names, settings };
        Planner { context: self, scene, outer: None }
    }
}

impl Graph {
    /// Plans a `SELECT`, which runs when its rows are asked for, or runs any other query.
    pub fn query(
        &self,
        text: impl Into<Snippet>,
        options: &Options,
        settings: &Settings,
    ) -> Result<Answer> {
        let text = &text.into();
        parsed(&[Piece::Given(text)], &self.0.prefixes, options, |query| {
            let context = Context::new(self, query, text, options, settings)?;
            let (planner, mut builder) = (context.planner(), Builder::new(settings));
            match query {
                Query::Select { pattern, .. } => {
                    let rows = planner.pattern(None, pattern)?;
                    let rows = if text.selects_all() { text.in_written_order(rows) } else { rows };
                    return Ok(Answer::Solutions(Solutions(rows)));
                }
                Query::Ask { pattern, .. } => {
                    return planner.pattern(None, pattern)?.has_rows(settings).map(Answer::Truth);
                }
                Query::Construct { template, pattern, .. } => {
                    let (rows, triples) =
                        planner.template(planner.pattern(None, pattern)?, template)?;
                    add_instances(&mut builder, rows, &triples, &self.0.dictionary, settings)?
                }
                Query::Describe { pattern, .. } => {
                    planner.describe(&mut builder, planner.pattern(None, pattern)?)?
                }
            }
            builder.finish(text.prefixes_after(&self.0.prefixes)).map(Answer::Graph)
        })
    }
}

/// Finds the slips that need no data to be found. Any prefix may yet be declared by a file.
pub fn check_syntax(text: impl Into<Snippet>, options: &Options) -> Result<()> {
    let text = &text.into();
    let declared = |token: &Token| Some((token.prefix()?.to_owned(), "urn:unknown:".to_owned()));
    let prefixes = text.tokens().iter().filter_map(declared).collect();
    parsed(&[Piece::Given(text)], &prefixes, options, |_| Ok(()))
}

fn name_of(variable: &spargebra::term::Variable) -> Name {
    variable.as_str().into()
}
