//! What a query gives, as a table or in SPARQL's own formats.

use std::io::{self, Write};

use oxrdf::Variable;
use sparesults::{QueryResultsFormat, QueryResultsSerializer};
use spelter::Settings;
use spelter_stores::parts::Problem;
use spelter_table::storage::Vector;
use spelter_table::{DataType, Error, Result, Table};

use crate::Graph;
use crate::relation::Relation;
use crate::store::fit_for_xml;
use crate::values::columns;

#[derive(Clone)]
pub enum Answer {
    /// Of `SELECT`.
    Solutions(Solutions),
    /// Of `ASK`.
    Truth(bool),
    /// Of `CONSTRUCT` and `DESCRIBE`.
    Graph(Graph),
}

/// Rows of terms, which are found each time that they are asked for.
#[derive(Clone)]
pub struct Solutions(pub(crate) Relation);

impl Answer {
    /// Solutions [with types](Solutions::table), one row that holds a truth, or a graph's triples.
    pub fn table(&self, settings: &Settings) -> Result<Table> {
        match self {
            Answer::Solutions(solutions) => solutions.table(settings),
            Answer::Truth(truth) => {
                let truth = Vector::from_values(DataType::Bool, &[(*truth).into()]);
                Table::from_vectors(vec![("boolean".into(), truth)])
            }
            Answer::Graph(graph) => graph.statements(settings)?.table(settings),
        }
    }

    /// In a standard format. A graph is written as the solutions that are its triples.
    pub fn write(
        &self,
        out: &mut dyn Write,
        format: QueryResultsFormat,
        settings: &Settings,
    ) -> Result<(), Problem> {
        let serializer = QueryResultsSerializer::from_format(format);
        let Solutions(rows) = match self {
            Answer::Solutions(solutions) => solutions.clone(),
            Answer::Truth(truth) => {
                return Ok(serializer.serialize_boolean_to_writer(out, *truth).map(drop)?);
            }
            Answer::Graph(graph) => graph.statements(settings)?,
        };
        let variables: Vec<Variable> =
            rows.variables.names().map(|it| Variable::new_unchecked(&**it)).collect();
        let (mut writer, mut failure) =
            (serializer.serialize_solutions_to_writer(out, variables.clone())?, None::<io::Error>);
        let outcome = rows.again().each_row(settings, &mut |row| {
            let bound = || {
                variables
                    .iter()
                    .zip(row)
                    .filter_map(|(name, term)| Some((name, (*term)?.spelt().to_term())))
            };
            if format == QueryResultsFormat::Xml {
                bound().try_for_each(|(_, term)| fit_for_xml(term))?;
            }
            failure = writer.serialize(bound()).err();
            failure.as_ref().map_or(Ok(()), |_| Err(Error::data("it cannot be written")))
        });
        failure.map_or(Ok(()), Err)?;
        outcome?;
        Ok(writer.finish().map(drop)?)
    }
}

impl Solutions {
    pub fn variables(&self) -> Vec<&str> {
        self.0.variables.names().map(|it| &**it).collect()
    }

    /// A column of only numbers, dates, times or booleans has such a type. Any other has each term's text.
    pub fn table(&self, settings: &Settings) -> Result<Table> {
        self.0.again().typed_table(settings)
    }

    /// With each term as N-Triples writes it, so that nothing is lost.
    pub fn terms(&self) -> Result<Table> {
        self.0.again().table_of(columns::in_syntax)
    }
}

impl Graph {
    /// A `subject`, a `predicate` and an `object` for each, and a `graph` if any is in a named one.
    pub fn statements(&self, settings: &Settings) -> Result<Solutions> {
        let text = match self.0.quads.len() {
            0 => "SELECT * { ?subject ?predicate ?object }",
            _ => {
                "SELECT * { { ?subject ?predicate ?object } UNION { GRAPH ?graph { ?subject ?predicate ?object } } }"
            }
        };
        match self.query(text, &Default::default(), settings)? {
            Answer::Solutions(solutions) => Ok(solutions),
            _ => unreachable!("it is a SELECT"),
        }
    }
}
