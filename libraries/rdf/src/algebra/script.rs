//! SYRql: assignments, and pipes of the algebra's operators.
//!
//! ```text
//! statement = PREFIX name: <iri> | BASE <iri> | KERNEL name text | [$name =] pipe ;
//! pipe      = source (-> step)*
//! source    = $name | read text (, text)* | table text [iris ?name..] | ( pipe )
//! ```
//!
//! A script is read to its end before any of it runs.

use std::path::Path;

use spelter::{Fragment, Settings};
use spelter_stores::parts::quoted;
use spelter_table::{Error, Result, Table, UserFunction, nearest_name};

use super::{Combination, Pair, Step};
use crate::sparql::{Class, Snippet, Token};
use crate::{Loader, Options, Reading};

const MOST_BRACKETS: usize = 256;
const STEPS: &str = "match filter extend project aggregate order construct join cross optional union minus distinct limit offset load graph write";

struct Pipe<'a> {
    source: Source<'a>,
    steps: Vec<(Token<'a>, Operator<'a>)>,
}

enum Source<'a> {
    Named(Token<'a>),
    Graphs(Vec<Token<'a>>),
    Table(Token<'a>, Vec<&'a str>),
    Piped(Box<Pipe<'a>>),
}

enum Operator<'a> {
    Step(Step, Snippet),
    Combination(Combination, Source<'a>),
    Slice(usize, Option<usize>),
    Distinct,
    Load,
    Graph,
    Write(&'a str),
}

struct Reader<'a> {
    text: &'a Snippet,
    tokens: &'a [Token<'a>],
    depth: usize,
}

/// `show` is given the result of each statement that neither assigns nor ends in `write`. `inputs`
/// are the pairs that names stand for at first.
pub fn run_script(
    text: &str,
    inputs: Vec<(String, Pair)>,
    options: &Options,
    settings: &Settings,
    show: &mut dyn FnMut(Pair) -> Result<()>,
) -> Result<()> {
    let text = &Snippet::from(text);
    let (tokens, mut options, mut statements) = (text.tokens(), options.clone(), Vec::new());
    let mut reader = Reader { text, tokens: &tokens, depth: 0 };
    while !reader.tokens.is_empty() {
        if reader.take(";") || reader.declaration(&mut options)? {
            continue;
        }
        let name = match reader.tokens {
            [name, sign, rest @ ..] if name.text.starts_with('$') && sign.is("=") => {
                reader.tokens = rest;
                name.variable()
            }
            _ => None,
        };
        statements.push((name, reader.pipe()?, options.clone()));
        if !reader.tokens.is_empty() && !reader.take(";") {
            return Err(reader.expected("`->` or `;`"));
        }
    }
    let mut run = Run { text, pairs: inputs, options, settings };
    for (name, pipe, options) in statements {
        run.options = options;
        let pair = run.pipe(&pipe)?;
        match name {
            Some(name) => run.pairs.push((name.to_owned(), pair)),
            None if matches!(pipe.steps.last(), Some((_, Operator::Write(_)))) => {}
            None => show(pair)?,
        }
    }
    Ok(())
}

impl<'a> Reader<'a> {
    fn expected(&self, what: &str) -> Error {
        let found = self.tokens.first().map_or("the end".to_owned(), |it| quoted(it.text));
        self.text.error(format!("expected {what}, found {found}"), self.tokens.first())
    }

    fn next_if(&mut self, test: impl Fn(&Token) -> bool) -> Option<Token<'a>> {
        self.tokens.first().filter(|it| test(it))?;
        self.tokens.split_off_first().copied()
    }

    fn take(&mut self, word: &str) -> bool {
        self.next_if(|it| it.is(word)).is_some()
    }

    fn expect(&mut self, what: &str, test: impl Fn(&Token) -> bool) -> Result<Token<'a>> {
        self.next_if(test).ok_or_else(|| self.expected(what))
    }

    fn string(&mut self, what: &str) -> Result<Token<'a>> {
        self.expect(&format!("{what} in quotes"), |it| {
            it.class == Class::Text && it.inner().is_some()
        })
    }

    fn number(&mut self) -> Result<usize> {
        Ok(self
            .expect("a number", |it| it.text.parse::<usize>().is_ok())?
            .text
            .parse()
            .unwrap_or_default())
    }

    fn is_at_arrow(&self) -> bool {
        matches!(self.tokens, [a, b, ..] if a.is("-") && b.is(">") && a.end() == b.at)
    }

    /// Says whether there was one.
    fn declaration(&mut self, options: &mut Options) -> Result<bool> {
        let iri = |reader: &mut Reader| {
            Ok::<_, Error>(inner(&reader.expect("an IRI", |it| it.class == Class::Iri)?).to_owned())
        };
        if self.take("PREFIX") {
            let name = self.expect("a prefix, such as `ex:`", |it| it.text.ends_with(':'))?;
            options.prefixes.push((name.text.trim_end_matches(':').to_owned(), iri(self)?));
        } else if self.take("BASE") {
            options.base = Some(iri(self)?);
        } else if self.take("KERNEL") {
            let name = self.expect("the kernel's name", |it| it.class == Class::Word)?.text;
            let body = self.string("a function of the loop language")?;
            let wrong =
                |error: spelter::Error| self.text.error(Error::from(error).message, Some(&body));
            let fragment = Fragment::parse(name, inner(&body)).map_err(wrong)?;
            options.functions.push((name.to_owned(), UserFunction::kernel(&fragment)));
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn pipe(&mut self) -> Result<Pipe<'a>> {
        let mut pipe = Pipe { source: self.source()?, steps: Vec::new() };
        while self.is_at_arrow() {
            self.tokens = &self.tokens[2..];
            let word = self.expect("a step, such as `match`", |it| it.class == Class::Word)?;
            pipe.steps.push((word, self.operator(&word)?));
        }
        Ok(pipe)
    }

    fn source(&mut self) -> Result<Source<'a>> {
        if self.take("read") {
            let mut files = vec![self.string("a file's name")?];
            while self.take(",") {
                files.push(self.string("a file's name")?);
            }
            Ok(Source::Graphs(files))
        } else if self.take("table") {
            let (file, has_iris) = (self.string("a file's name")?, self.take("iris"));
            let iris = std::iter::from_fn(|| {
                self.next_if(|it| has_iris && it.class == Class::Variable)?.variable()
            });
            Ok(Source::Table(file, iris.collect()))
        } else if let Some(bracket) = self.next_if(|it| it.is("(")) {
            self.depth += 1;
            if self.depth > MOST_BRACKETS {
                return Err(self.text.error(
                    format!("brackets are nested more than {MOST_BRACKETS} deep"),
                    Some(&bracket),
                ));
            }
            let pipe = spelter::ir::deeper(|| self.pipe())?;
            self.depth -= 1;
            self.expect("`->` or `)`", |it| it.is(")")).map(|_| Source::Piped(Box::new(pipe)))
        } else {
            self.expect("`$name`, `read`, `table` or `(`", |it| {
                it.class == Class::Variable && it.text.starts_with('$')
            })
            .map(Source::Named)
        }
    }

    fn operator(&mut self, word: &Token) -> Result<Operator<'a>> {
        if let Some(how) = Combination::named(word.text) {
            return Ok(Operator::Combination(how, self.source()?));
        } else if let Some(step) = Step::named(word.text) {
            let (mut depth, mut end) = (0, word.end());
            let start =
                self.next_if(|it| step == Step::Order && it.is("by")).map_or(end, |it| it.end());
            while !(depth == 0 && self.is_at_arrow())
                && let Some(token) =
                    self.next_if(|it| depth > 0 || !it.is(";") && it.nesting() >= 0)
            {
                (depth, end) = (depth + token.nesting(), token.end());
            }
            return Ok(Operator::Step(step, self.text.part(start..end.max(start))));
        }
        Ok(match &*word.text.to_lowercase() {
            "limit" => {
                let count = Some(self.number()?);
                Operator::Slice(if self.take("offset") { self.number()? } else { 0 }, count)
            }
            "offset" => Operator::Slice(self.number()?, None),
            "distinct" => Operator::Distinct,
            "load" => Operator::Load,
            "graph" => Operator::Graph,
            "write" => Operator::Write(inner(&self.string("a file's name")?)),
            other => {
                let hint = nearest_name(other, STEPS.split(' ')).map_or_else(
                    || format!("there are {}", STEPS.replace(' ', ", ")),
                    |it| format!("did you mean `{it}`?"),
                );
                return Err(self
                    .text
                    .error(format!("there is no step {}; {hint}", quoted(word.text)), Some(word)));
            }
        })
    }
}

fn inner<'a>(token: &Token<'a>) -> &'a str {
    token.inner().unwrap_or_default()
}

struct Run<'a> {
    text: &'a Snippet,
    /// Of two with one name, the later counts.
    pairs: Vec<(String, Pair)>,
    options: Options,
    settings: &'a Settings,
}

impl Run<'_> {
    fn placed<T>(&self, token: &Token, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.at(Some(&self.text.place(Some(token)))))
    }

    fn pipe(&self, pipe: &Pipe) -> Result<Pair> {
        let settings = self.settings;
        pipe.steps.iter().try_fold(self.source(&pipe.source)?, |pair, (word, operator)| {
            self.placed(
                word,
                match operator {
                    Operator::Step(step, text) => {
                        pair.apply(*step, text.clone(), &self.options, settings)
                    }
                    Operator::Combination(how, other) => pair.combine(*how, &self.source(other)?),
                    Operator::Slice(offset, count) => pair.slice(*offset, *count, settings),
                    Operator::Distinct => pair.distinct(),
                    Operator::Load => pair.load(settings),
                    Operator::Graph => pair.graph(settings).map(Pair::from),
                    Operator::Write(path) => pair.write(Path::new(path), settings).map(|()| pair),
                },
            )
        })
    }

    fn source(&self, source: &Source) -> Result<Pair> {
        match source {
            Source::Named(token) => {
                let pair = self
                    .pairs
                    .iter()
                    .rfind(|it| Some(&*it.0) == token.variable())
                    .map(|it| it.1.clone());
                pair.ok_or_else(|| {
                    self.text.error(format!("{} has not been assigned", token.text), Some(token))
                })
            }
            Source::Graphs(files) => {
                let mut loader = Loader::new(self.settings);
                files.iter().try_for_each(|it| {
                    self.placed(it, loader.file(Path::new(inner(it)), &Reading::default()))
                })?;
                loader.finish().map(Pair::from)
            }
            Source::Table(file, iris) => {
                let source =
                    spelter_stores::open_with(None, &[inner(file).to_owned()], &[], self.settings);
                self.placed(
                    file,
                    source.and_then(|it| Pair::of_table(&Table::from_source(it), iris)),
                )
            }
            Source::Piped(pipe) => spelter::ir::deeper(|| self.pipe(pipe)),
        }
    }
}
