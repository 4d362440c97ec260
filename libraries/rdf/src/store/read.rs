//! Files and text into a graph. Threads share the blocks of a format that has a statement a line.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use oxrdf::{GraphName, NamedNode, Quad, TermRef};
use oxrdfio::{RdfFormat, RdfParseError, RdfParser, RdfSyntaxError};
use oxrdfxml::RdfXmlParser;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use rustc_hash::FxHashMap;
use spelter::Settings;
use spelter_stores::parts::{Flaw, Problem, TextFile, in_file, in_home, inner_extension, quoted};
use spelter_table::storage::Job;
use spelter_table::{Error, Result};

use super::{Graph, Prefixes, entities};
use crate::terms::{Chunk, Kind, Spelt};

/// How a file or a text is read.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// By default, the one that the file's name says.
    pub format: Option<RdfFormat>,
    /// What relative IRIs are resolved against. By default, the file's own IRI.
    pub base: Option<String>,
    /// The named graph that its default graph becomes.
    pub graph: Option<String>,
    /// Takes IRIs and language tags that are not valid.
    pub is_lenient: bool,
}

/// Gathers the statements of several files. Their blank nodes are kept apart.
pub struct Loader<'a> {
    chunks: Vec<Chunk>,
    prefixes: Prefixes,
    job: Job,
    settings: &'a Settings,
}

/// By its usual name or its extension, in any case.
pub fn format_named(name: &str) -> Result<RdfFormat> {
    match name.to_lowercase().replace(['-', '/', '_'], "").as_str() {
        "ttl" | "turtle" => Ok(RdfFormat::Turtle),
        "nt" | "ntriples" => Ok(RdfFormat::NTriples),
        "nq" | "nquads" => Ok(RdfFormat::NQuads),
        "trig" => Ok(RdfFormat::TriG),
        "rdf" | "xml" | "owl" | "rdfs" | "rdfxml" => Ok(RdfFormat::RdfXml),
        _ => Err(Error::query(format!(
            "there is no RDF format {}; there are ttl, nt, nq, trig and rdf",
            quoted(name)
        ))),
    }
}

/// By its extension, which `.gz` or `.zst` may follow.
pub fn format_of(path: &Path) -> Result<RdfFormat> {
    inner_extension(path).and_then(|it| format_named(&it).ok()).ok_or_else(|| {
        in_file(path, "unknown format; expected .ttl, .nt, .nq, .trig or .rdf, or a format by name")
    })
}

/// The `file:` IRI of a path.
pub fn file_iri(path: &Path) -> Result<String> {
    const ESCAPED: &AsciiSet = &{
        let (mut set, marks, mut at) = (CONTROLS.add(b' '), b"\"#%<>?[\\]^`{|}", 0);
        while at < marks.len() {
            (set, at) = (set.add(marks[at]), at + 1);
        }
        set
    };
    let whole = std::path::absolute(in_home(path)).map_err(|it| in_file(path, it))?;
    let iri = format!("file://{}", utf8_percent_encode(&whole.to_string_lossy(), ESCAPED));
    let root = oxiri::Iri::parse_unchecked("file:///");
    // Resolving takes out `..`, so that one file has one name.
    Ok(root.resolve_unchecked(&iri["file://".len()..]).into_inner())
}

impl Graph {
    pub fn read(path: impl AsRef<Path>, settings: &Settings) -> Result<Graph> {
        let mut loader = Loader::new(settings);
        loader.file(path.as_ref(), &Reading::default())?;
        loader.finish()
    }

    pub fn parse(
        text: &str,
        format: RdfFormat,
        how: &Reading,
        settings: &Settings,
    ) -> Result<Graph> {
        let mut loader = Loader::new(settings);
        let text = text.strip_prefix('\u{feff}').unwrap_or(text).as_bytes();
        let parsed = loader.document(|| text, format, how, how.base.as_deref());
        parsed.map_err(|problem| in_file("the text".as_ref(), problem))?;
        loader.finish()
    }
}

impl<'a> Loader<'a> {
    pub fn new(settings: &'a Settings) -> Loader<'a> {
        Loader { chunks: Vec::new(), prefixes: Vec::new(), job: Job::new(settings), settings }
    }

    pub fn file(&mut self, path: &Path, how: &Reading) -> Result<()> {
        let format = how.format.map_or_else(|| format_of(path), Ok)?;
        let base = how.base.clone().map_or_else(|| file_iri(path), Ok)?;
        let mut read = || -> Result<(), Problem> {
            let file = TextFile::open(path)?;
            match format {
                RdfFormat::NTriples | RdfFormat::NQuads => self.lines(&file, format, how)?,
                _ => self.document(|| file.reader(), format, how, Some(&base))?,
            }
            file.check()
        };
        read().map_err(|problem| in_file(path, problem))
    }

    pub fn finish(self) -> Result<Graph> {
        Graph::encode(self.chunks, self.prefixes, self.settings)
    }

    fn parser(
        &mut self,
        format: RdfFormat,
        how: &Reading,
    ) -> Result<(RdfParser, GraphName), Problem> {
        let mut graph = GraphName::DefaultGraph;
        if let Some(name) = &how.graph {
            let wrong = |why| format!("the graph's name {} is no IRI: {why}", quoted(name));
            graph = NamedNode::new(name).map_err(wrong)?.into();
            let mut chunk = Chunk::default();
            chunk.names = vec![chunk.number(Spelt::untagged(Kind::Iri, name))];
            self.chunks.push(chunk);
        }
        let parser = RdfParser::from_format(format).with_default_graph(graph.clone());
        Ok((if how.is_lenient { parser.lenient() } else { parser }, graph))
    }

    fn lines(&mut self, file: &TextFile, format: RdfFormat, how: &Reading) -> Result<(), Problem> {
        let ((parser, _), scope) = (self.parser(format, how)?, new_scope());
        let chunks = file.map_lines(self.settings, |text| {
            let mut sink = Sink::new(scope, false);
            for quad in parser.clone().for_slice(text) {
                match quad {
                    Ok(quad) => sink.add(&quad),
                    Err(error) => return Ok(Err(flaw(&error))),
                }
            }
            sink.chunk.finish(&self.job).map(Ok)
        })?;
        self.chunks.extend(chunks);
        Ok(())
    }

    fn document<R: Read>(
        &mut self,
        open: impl Fn() -> R,
        format: RdfFormat,
        how: &Reading,
        base: Option<&str>,
    ) -> Result<(), Problem> {
        let (mut parser, graph_name) = self.parser(format, how)?;
        let wrong_base = |why| format!("the base is no absolute IRI: {why}");
        let owned = |(name, iri): (&str, &str)| (name.to_owned(), iri.to_owned());
        let mut sink = Sink::new(new_scope(), true);
        if format == RdfFormat::RdfXml {
            entities::check(open()).map_err(|(at, why)| placed(open(), at, &why))?;
            // Only the parser itself knows where it is.
            let mut parser = RdfXmlParser::new();
            if let Some(base) = base {
                parser = parser.with_base_iri(base).map_err(wrong_base)?;
            }
            let mut triples =
                if how.is_lenient { parser.lenient() } else { parser }.for_reader(open());
            while let Some(triple) = triples.next() {
                let triple =
                    triple.map_err(|why| placed(open(), triples.buffer_position(), &why))?;
                self.add(&mut sink, &triple.in_graph(graph_name.clone()))?;
                if self.prefixes.is_empty() {
                    self.prefixes.extend(triples.prefixes().map(owned));
                }
            }
        } else {
            if let Some(base) = base {
                parser = parser.with_base_iri(base).map_err(wrong_base)?;
            }
            let mut quads = parser.for_reader(open());
            for quad in &mut quads {
                let quad = quad.map_err(|error| match &error {
                    RdfParseError::Syntax(error) if let Some(place) = error.location() => {
                        format!("line {}{}", place.start.line + 1, flaw(error).why).into()
                    }
                    _ => Problem::from(error),
                })?;
                self.add(&mut sink, &quad)?;
            }
            let mut declared: Prefixes = quads.prefixes().map(owned).collect();
            declared.sort();
            self.prefixes.extend(declared);
        }
        self.chunks.push(sink.chunk.finish(&self.job)?);
        Ok(())
    }

    fn add(&mut self, sink: &mut Sink, quad: &Quad) -> Result<()> {
        sink.add(quad);
        if sink.chunk.is_full() {
            self.chunks.push(std::mem::take(&mut sink.chunk).finish(&self.job)?);
        }
        Ok(())
    }
}

/// It is part of each blank node's label, so that no two documents share one.
fn new_scope() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

struct Sink {
    chunk: Chunk,
    scope: u64,
    /// Parsers give random labels to `[]`. Numbering them makes each reading the same.
    blanks: Option<FxHashMap<String, usize>>,
}

impl Sink {
    fn new(scope: u64, renames: bool) -> Sink {
        Sink { chunk: Chunk::default(), scope, blanks: renames.then(FxHashMap::default) }
    }

    fn add(&mut self, quad: &Quad) {
        let terms = [quad.subject.as_ref().into(), (&quad.predicate).into(), quad.object.as_ref()];
        let [subject, predicate, object] = terms.map(|term| self.number(term));
        let graph = match &quad.graph_name {
            GraphName::DefaultGraph => {
                return self.chunk.triples.push([subject, predicate, object]);
            }
            GraphName::NamedNode(name) => self.number(name.into()),
            GraphName::BlankNode(name) => self.number(name.into()),
        };
        self.chunk.quads.push([subject, predicate, object, graph]);
    }

    fn number(&mut self, term: TermRef) -> u32 {
        let label = match (term, &mut self.blanks) {
            (TermRef::NamedNode(iri), _) => return self.chunk.number(Spelt::iri(iri)),
            (TermRef::Literal(literal), _) => return self.chunk.number(Spelt::literal(literal)),
            (TermRef::BlankNode(node), None) => format!("_:b{}_{}", self.scope, node.as_str()),
            (TermRef::BlankNode(node), Some(numbers)) => {
                let next = numbers.len();
                format!("_:b{}_{}", self.scope, numbers.entry(node.as_str().into()).or_insert(next))
            }
        };
        self.chunk.number(Spelt::untagged(Kind::Blank, &label))
    }
}

fn flaw(error: &RdfSyntaxError) -> Flaw {
    let start = error.location().map(|place| place.start);
    let (at, column) = start.map_or((0, 0), |it| (it.offset as usize, it.column));
    // Its message begins with its own idea of the place.
    let message = error.to_string();
    let why = message.split_once(": ").map_or(&*message, |(_, why)| why);
    Flaw { at, why: format!(", column {}: {why}", column + 1) }
}

fn placed(text: impl Read, place: u64, why: &dyn std::fmt::Display) -> Problem {
    let (mut line, mut column) = (1u64, 1u64);
    for byte in std::io::BufReader::new(text.take(place)).bytes().map_while(|it| it.ok()) {
        match byte {
            b'\n' => (line, column) = (line + 1, 1),
            0x80..0xc0 => {}
            _ => column += 1,
        }
    }
    format!("line {line}, column {column}: {why}").into()
}
