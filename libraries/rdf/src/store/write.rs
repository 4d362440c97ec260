//! A graph as text. Each subject's statements stand together.

use std::io::Write;
use std::path::Path;

use oxrdf::{GraphNameRef, NamedOrBlankNodeRef, QuadRef, TermRef};
use oxrdfio::{RdfFormat, RdfSerializer};
use rustc_hash::FxHashMap;
use spelter::Settings;
use spelter_stores::Output;
use spelter_stores::parts::{Problem, in_file, in_home};
use spelter_table::storage::Job;
use spelter_table::{Error, Result};

use super::{GRAPH, Graph, OBJECT, PREDICATE, SUBJECT, format_of};

impl Graph {
    /// The file appears whole or not at all. By default its name says the format.
    pub fn write(&self, path: &Path, format: Option<RdfFormat>, settings: &Settings) -> Result<()> {
        let format = format.map_or_else(|| format_of(path), Ok)?;
        let output = Output::create(&in_home(path));
        let written = output.and_then(|it| it.fill(|out| self.serialize(out, format, settings)));
        written.map_err(|problem| in_file(path, problem))
    }

    pub fn serialize(
        &self,
        out: &mut dyn Write,
        format: RdfFormat,
        settings: &Settings,
    ) -> Result<(), Problem> {
        if self.0.quads.len() > 0 && !format.supports_datasets() {
            let why = format!("{format} cannot hold named graphs; use TriG or N-Quads");
            return Err(Error::query(why).into());
        }
        let mut serializer = RdfSerializer::from_format(format);
        let prefixes: FxHashMap<_, _> = self.0.prefixes.iter().map(|(a, b)| (a, b)).collect();
        for (name, iri) in prefixes {
            // One that was read leniently may not be valid, and is then not used.
            serializer = serializer.clone().with_prefix(name, iri).unwrap_or(serializer);
        }
        let (mut serializer, job) = (serializer.for_writer(out), Job::new(settings));
        for (statements, is_named) in [(&self.0.triples, false), (&self.0.quads, true)] {
            let order = statements.order([true, false, false, is_named], settings)?;
            let mut rows = Vec::new();
            let owner = |row: usize| {
                (order.column(SUBJECT)[row], is_named.then(|| order.column(GRAPH)[row]))
            };
            for row in 0..order.len() {
                rows.push([PREDICATE, OBJECT].map(|at| order.column(at)[row]));
                if row + 1 < order.len() && owner(row + 1) == owner(row) {
                    continue;
                }
                job.check_cancel()?;
                rows.sort_unstable();
                let (subject, graph) = owner(row);
                for [predicate, object] in rows.drain(..) {
                    let terms =
                        [subject, predicate, object].map(|id| self.0.dictionary.term(id).to_term());
                    let quad = quad(terms, graph.map(|id| self.0.dictionary.term(id).to_term()));
                    if format == RdfFormat::RdfXml {
                        fit_for_xml(quad.object)?;
                        check_element_name(quad.predicate.as_str())?;
                    }
                    serializer.serialize_quad(quad)?;
                }
            }
        }
        Ok(serializer.finish().map(drop)?)
    }
}

fn quad<'a>(
    [subject, predicate, object]: [TermRef<'a>; 3],
    graph: Option<TermRef<'a>>,
) -> QuadRef<'a> {
    let resource = |term| match term {
        TermRef::NamedNode(iri) => NamedOrBlankNodeRef::from(iri),
        TermRef::BlankNode(node) => node.into(),
        TermRef::Literal(_) => unreachable!("only an object is a literal"),
    };
    let TermRef::NamedNode(predicate) = predicate else { unreachable!("a predicate is an IRI") };
    let graph = graph.map_or(GraphNameRef::DefaultGraph, |name| resource(name).into());
    QuadRef::new(resource(subject), predicate, object, graph)
}

/// RDF/XML writes a predicate as a namespace and a name.
fn check_element_name(iri: &str) -> Result<()> {
    let mut end = iri.chars().rev().take_while(|it| it.is_alphanumeric() || "_-.".contains(*it));
    match end.any(|it| it.is_alphabetic() || it == '_') {
        true => Ok(()),
        false => Err(Error::data(format!(
            "RDF/XML cannot hold the predicate <{iri}>, as it does not end in a name; use Turtle"
        ))),
    }
}

/// XML has no way to write most control characters, and its writers do not check.
pub(crate) fn fit_for_xml(term: TermRef) -> Result<()> {
    let is_banned =
        |it: char| it < ' ' && !"\t\n\r".contains(it) || "\u{fffe}\u{ffff}".contains(it);
    match term {
        TermRef::Literal(literal) if literal.value().contains(is_banned) => {
            let shown = spelter_stores::parts::quoted(literal.value());
            Err(Error::data(format!("XML cannot hold the control character in {shown}")))
        }
        _ => Ok(()),
    }
}
