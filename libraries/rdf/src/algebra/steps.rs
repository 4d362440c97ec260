//! The operators on one pair. Each is a clause of SPARQL, and is read as part of a query on the
//! pair's rows, so it means what it does there.

use spargebra::Query;
use spargebra::algebra::GraphPattern;
use spelter::Settings;
use spelter_table::{Error, Result, nearest_name};

use super::pair::Template;
use super::{Matched, Pair};
use crate::Options;
use crate::relation::Triple;
use crate::sparql::Piece::{Given, Own};
use crate::sparql::{Context, INPUT, Planner, Snippet, Token, parsed};

/// Each lists what its text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A graph pattern. It gives the solutions in the pair's graph, and the triples that they match.
    Match,
    /// An expression.
    Filter,
    /// `(?a * 2 AS ?b) ..`
    Extend,
    /// What follows `SELECT`. The graph stays as it is.
    Project,
    /// `(SUM(?a) AS ?b) .. by ?key ..`. The graph stays as it is.
    Aggregate,
    /// What follows `ORDER BY`.
    Order,
    /// A template of triples, whose instances become the graph.
    Construct,
}

impl Step {
    pub fn named(name: &str) -> Option<Step> {
        use Step::*;
        let all = [Match, Filter, Extend, Project, Aggregate, Order, Construct];
        all.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(name))
    }
}

impl Pair {
    pub fn apply(
        &self,
        step: Step,
        text: impl Into<Snippet>,
        options: &Options,
        settings: &Settings,
    ) -> Result<Pair> {
        let text = &text.into();
        let tokens = text.tokens();
        let names: String = self.variables().iter().map(|it| format!(" ?{it}")).collect();
        let input = format!("VALUES (?{INPUT}{names}) {{}}");
        let by = outermost(&tokens).find(|at| step == Step::Aggregate && tokens[*at].is("by"));
        let [head, keys] = match by.map(|at| tokens[at]) {
            Some(by) => [text.part(tokens[0].at..by.at), text.part(by.end()..text.end())],
            None => [text.clone(), text.part(text.end()..text.end())],
        };
        let kept: String = made_by(&keys.tokens()).map(|it| format!(" ?{it}")).collect();
        let braces =
            if tokens.first().is_some_and(|it| it.is("{")) { ["", ""] } else { ["{", "}"] };
        let pieces = match step {
            Step::Match => vec![Own("SELECT * {"), Given(text), Own("}")],
            Step::Filter => {
                vec![Own("SELECT * {"), Own(&input), Own("FILTER("), Given(text), Own(") }")]
            }
            Step::Order => vec![Own("SELECT * {"), Own(&input), Own("} ORDER BY"), Given(text)],
            Step::Aggregate if by.is_some() => {
                vec![
                    Own("SELECT"),
                    Own(&kept),
                    Given(&head),
                    Own("{"),
                    Own(&input),
                    Own("} GROUP BY"),
                    Given(&keys),
                ]
            }
            Step::Extend | Step::Project | Step::Aggregate => {
                vec![Own("SELECT"), Given(text), Own("{"), Own(&input), Own("}")]
            }
            Step::Construct => {
                vec![Own("CONSTRUCT"), Own(braces[0]), Given(text), Own(braces[1]), Own("{}")]
            }
        };
        if step != Step::Match {
            self.check_variables(text, &tokens, step == Step::Construct)?;
        }
        let home = if step == Step::Match { self.graph(settings)? } else { self.home.clone() };
        let mut pair = parsed(&pieces, &self.prefixes, options, |query| {
            let (settled, mut context) =
                (self.settled(), Context::new(&home, query, text, options, settings)?);
            let keeps_rows = matches!(step, Step::Filter | Step::Extend | Step::Order);
            context.input = Some(if keeps_rows { &self.rows } else { &settled.rows }.clone());
            let planner = context.planner();
            match (query, step) {
                (Query::Construct { template, .. }, _) => {
                    let (rows, triples) = planner.template(settled.rows.again(), template)?;
                    let templates =
                        vec![Template { triples, source: home.clone(), needs_checking: false }];
                    let mut pair = self.with(rows);
                    (pair.templates, pair.pieces, pair.shows_graph) = (templates, Vec::new(), true);
                    Ok(pair)
                }
                (
                    Query::Select { pattern: GraphPattern::Project { inner, .. }, .. },
                    Step::Match,
                ) => {
                    let mut pair = self.matching(&planner, &home, inner)?;
                    pair.rows = text.in_written_order(pair.rows);
                    Ok(pair)
                }
                (Query::Select { pattern: GraphPattern::Project { inner, .. }, .. }, _)
                    if keeps_rows && !aggregates(inner) =>
                {
                    Ok(self.with(planner.pattern(None, inner)?))
                }
                (Query::Select { pattern, .. }, _) if !keeps_rows => {
                    Ok(settled.with(planner.pattern(None, pattern)?))
                }
                _ => Err(text.error(
                    "this step keeps all rows, so it cannot aggregate or drop any",
                    tokens.first(),
                )),
            }
        })?;
        if pair.rows.depth() > spelter_table::plan::Plan::MAX_DEPTH {
            return Err(Error::query(
                "there are too many steps one upon another; `load` some of them",
            ));
        }
        let new = options.prefixes.iter().filter(|it| !self.prefixes.contains(it));
        pair.prefixes.extend(new.cloned());
        pair.home = home;
        Ok(pair)
    }

    fn matching(
        &self,
        planner: &Planner,
        graph: &crate::Graph,
        pattern: &GraphPattern,
    ) -> Result<Pair> {
        let (mut triples, mut pair) = (Vec::new(), self.with(self.rows.clone()));
        let needs_checking = !add_triples(planner, pattern, &mut triples);
        let (inner, test) = match pattern {
            GraphPattern::Filter { inner, expr } => (&**inner, Some(expr)),
            _ => (pattern, None),
        };
        pair.rows = if let GraphPattern::Bgp { .. } = inner {
            let matched = Matched::on(graph, &planner.scene, &triples)?;
            let rows =
                test.iter().try_fold(matched.rows(), |rows, test| planner.filtered(rows, test))?;
            pair.matched.push(matched);
            pair.is_match = test.is_none();
            rows
        } else {
            planner.pattern(None, pattern)?
        };
        (pair.templates, pair.pieces) =
            (vec![Template { triples, source: graph.clone(), needs_checking }], Vec::new());
        Ok(pair)
    }

    /// In a query a slip in a variable's name is just unbound. Here it is surely a slip.
    fn check_variables(
        &self,
        text: &Snippet,
        tokens: &[Token],
        has_own_braces: bool,
    ) -> Result<()> {
        let (mut known, mut braces) = (self.variables(), 0);
        for (at, token) in tokens.iter().enumerate() {
            braces += i32::from(token.is("{")) - i32::from(token.is("}"));
            let Some(name) = token
                .variable()
                .filter(|it| !known.contains(it) && (braces == 0 || has_own_braces))
            else {
                continue;
            };
            if at == 0 || !tokens[at - 1].is("AS") {
                let hint = match nearest_name(name, known.iter().copied()) {
                    Some(nearest) => format!("did you mean ?{nearest}?"),
                    None if known.is_empty() => "`match` a pattern first".to_owned(),
                    None => format!("there are ?{}", known.join(", ?")),
                };
                return Err(
                    text.error(format!("there is no variable ?{name}; {hint}"), Some(token))
                );
            }
            known.push(name);
        }
        Ok(())
    }
}

/// The places of the tokens that are in no brackets.
fn outermost(tokens: &[Token]) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    (0..tokens.len()).filter(move |at| {
        depth += tokens[*at].nesting();
        depth == 0
    })
}

/// The variables that some keys of a `GROUP BY` give.
fn made_by<'a>(tokens: &[Token<'a>]) -> impl Iterator<Item = &'a str> {
    let is_named = |at: usize| at >= 2 && tokens[at].is(")") && tokens[at - 2].is("AS");
    outermost(tokens).filter_map(move |at| tokens[at - usize::from(is_named(at))].variable())
}

fn aggregates(mut pattern: &GraphPattern) -> bool {
    while let GraphPattern::Extend { inner, .. } | GraphPattern::OrderBy { inner, .. } = pattern {
        pattern = inner;
    }
    matches!(pattern, GraphPattern::Group { .. })
}

/// Says whether each solution is sure to match all of them.
fn add_triples(planner: &Planner, pattern: &GraphPattern, triples: &mut Vec<Triple>) -> bool {
    use GraphPattern::*;
    spelter::ir::deeper(|| match pattern {
        Bgp { patterns } => {
            triples.extend(patterns.iter().map(|it| planner.triple(it)));
            true
        }
        Join { left, right } | LeftJoin { left, right, .. } | Union { left, right } => {
            add_triples(planner, left, triples)
                & add_triples(planner, right, triples)
                & matches!(pattern, Join { .. })
        }
        Filter { inner, .. } | Extend { inner, .. } | Minus { left: inner, .. } => {
            add_triples(planner, inner, triples)
        }
        _ => true,
    })
}
