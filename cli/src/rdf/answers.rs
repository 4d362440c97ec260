//! A query's answer on stdout or in a file: as a table, or in a format of SPARQL's or of RDF's.

use std::io::{self, Write};
use std::path::Path;

use spelter::Settings;
use spelter_rdf::{Answer, Graph, QueryResultsFormat, RdfFormat, format_of};
use spelter_stores::Output;
use spelter_stores::parts::inner_extension;

use crate::error::{Error, Problem};
use crate::options::{AnswerFormat, ResultFormat, ResultOptions, SparqlOptions};
use crate::sql::Results;
use crate::terminal::Screen;

#[derive(Clone, Copy)]
enum Standard {
    Results(QueryResultsFormat),
    Rdf(RdfFormat),
}

/// There is none for a table.
fn standard(answer: &Answer, options: &SparqlOptions) -> Option<Standard> {
    let is_graph = matches!(answer, Answer::Graph(_));
    let of_file = |path: &Path| match inner_extension(path)?.to_lowercase().as_str() {
        "xml" if !is_graph => Some(Standard::Results(QueryResultsFormat::Xml)),
        _ if let Ok(format) = format_of(path) => Some(Standard::Rdf(format)),
        "txt" => None,
        extension => QueryResultsFormat::from_extension(extension).map(Standard::Results),
    };
    Some(match (options.format, &options.output) {
        (None, Some(path)) => of_file(path)?,
        (None, None) if is_graph => Standard::Rdf(RdfFormat::NTriples),
        (None | Some(AnswerFormat::Table), _) => return None,
        (Some(AnswerFormat::Csv), _) => Standard::Results(QueryResultsFormat::Csv),
        (Some(AnswerFormat::Tsv), _) => Standard::Results(QueryResultsFormat::Tsv),
        (Some(AnswerFormat::Json), _) => Standard::Results(QueryResultsFormat::Json),
        (Some(AnswerFormat::Xml), _) if is_graph => Standard::Rdf(RdfFormat::RdfXml),
        (Some(AnswerFormat::Xml), _) => Standard::Results(QueryResultsFormat::Xml),
        (Some(AnswerFormat::Ttl), _) => Standard::Rdf(RdfFormat::Turtle),
        (Some(AnswerFormat::Nt), _) => Standard::Rdf(RdfFormat::NTriples),
    })
}

pub fn deliver(
    answer: &Answer,
    options: &SparqlOptions,
    screen: &Screen,
    settings: &Settings,
) -> Result<(), Error> {
    let Some(standard) = standard(answer, options) else {
        let format = options.format.map(|_| ResultFormat::Table);
        let shown = ResultOptions { format, max_rows: options.max_rows, option: Vec::new() };
        let (results, table) = (Results::new(&shown, false)?, answer.table(settings)?);
        return match (&options.output, answer) {
            (Some(path), _) => results.save(&table, path, settings),
            (None, Answer::Truth(truth)) => print(screen, |out| Ok(writeln!(out, "{truth}")?)),
            (None, _) => results.print(&table, screen, settings),
        };
    };
    let write = |out: &mut dyn Write| match (standard, answer) {
        (Standard::Results(format), _) => answer.write(out, format, settings),
        (Standard::Rdf(format), Answer::Graph(graph)) => graph.serialize(out, format, settings),
        (Standard::Rdf(format), _) => {
            let why = format!("{format} holds a graph, which only CONSTRUCT and DESCRIBE give");
            Err(spelter_table::Error::query(why).into())
        }
    };
    match &options.output {
        Some(path) => Output::create(path)
            .and_then(|output| output.fill(|out| write(out)))
            .map_err(|problem| ours_or(problem, |problem| Error::file(path, problem))),
        None => print(screen, write),
    }
}

pub fn print_graph(graph: &Graph, screen: &Screen, settings: &Settings) -> Result<(), Error> {
    let format = if graph.names().is_empty() { RdfFormat::NTriples } else { RdfFormat::NQuads };
    print(screen, |out| graph.serialize(out, format, settings))
}

/// Of a short answer that fails, nothing is printed. The last line is ended if need be.
fn print(
    screen: &Screen,
    write: impl FnOnce(&mut dyn Write) -> Result<(), Problem>,
) -> Result<(), Error> {
    let mut out = Blocks { screen, held: Vec::new() };
    write(&mut out).map_err(|problem| {
        ours_or(problem, |it| Error::Stdout(it.downcast().map_or_else(io::Error::other, |it| *it)))
    })?;
    if out.held.last().is_some_and(|last| *last != b'\n') {
        out.held.push(b'\n');
    }
    out.screen.write_all(&out.held).map_err(Error::Stdout)
}

fn ours_or(problem: Problem, otherwise: impl FnOnce(Problem) -> Error) -> Error {
    problem.downcast::<spelter_table::Error>().map_or_else(otherwise, |error| Error::Query(*error))
}

/// The serializers write a few bytes at a time, and the screen takes only whole characters.
struct Blocks<'a> {
    screen: &'a Screen,
    held: Vec<u8>,
}

impl Write for Blocks<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.held.len() >= 1 << 16 && bytes.first().is_some_and(u8::is_ascii) {
            self.screen.write_all(&self.held)?;
            self.held.clear();
        }
        self.held.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
