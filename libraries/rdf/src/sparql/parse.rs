//! From text to `spargebra`'s algebra. That parser recurses, backtracks, and places an error up to a
//! keyword's length too late. This keeps its stack and its time in bounds, and finds the true place.

use std::ops::Range;
use std::sync::Arc;

use oxrdf::vocab::rdf;
use spargebra::{Query, SparqlParser};
use spelter_stores::parts::quoted;
use spelter_table::{Error, Place, Result};

use super::Options;
use super::tokens::{Class, Token, unescaped};
use crate::relation::{Name, Relation, is_hidden};
use crate::store::Prefixes;
use crate::terms::lexical::XSD;

const MOST_BRACKETS: usize = 256;
/// Each `!` doubles the time that the parser takes on what follows it.
const MOST_NEGATIONS: usize = 12;

pub const KERNELS: &str = "urn:spelter:kernel:";
/// The parser reads the arguments of these twice, unless they are written as IRIs.
pub const RESPELT: [(&str, &str); 3] = [
    ("REGEX", "<urn:spelter:regex>"),
    ("REPLACE", "<urn:spelter:replace>"),
    ("SUBSTR", "<urn:spelter:substr>"),
];
/// The parser takes no space between these and their brackets.
const TOUCHING: [&str; 3] = ["BNODE", "COALESCE", "CONCAT"];
const UPDATES: [&str; 10] =
    ["INSERT", "DELETE", "LOAD", "CLEAR", "CREATE", "DROP", "COPY", "MOVE", "ADD", "WITH"];
const FORMS: [&str; 4] = ["SELECT", "ASK", "CONSTRUCT", "DESCRIBE"];

/// Some SPARQL, which may be part of a longer text.
#[derive(Clone)]
pub struct Snippet {
    text: Arc<str>,
    bytes: Range<usize>,
}

impl From<&str> for Snippet {
    fn from(text: &str) -> Snippet {
        let text = unescaped(text.strip_prefix('\u{feff}').unwrap_or(text));
        Snippet { bytes: 0..text.len(), text: text.into() }
    }
}

impl Snippet {
    pub(crate) fn tokens(&self) -> Vec<Token<'_>> {
        Token::all(&self.text[..self.bytes.end], self.bytes.start)
    }

    pub(crate) fn part(&self, bytes: Range<usize>) -> Snippet {
        Snippet { text: self.text.clone(), bytes }
    }

    pub(crate) fn end(&self) -> usize {
        self.bytes.end
    }

    /// At a token, or else where it ends.
    pub(crate) fn place(&self, token: Option<&Token>) -> Place {
        let end = self.text[..self.bytes.end].trim_end().len().max(self.bytes.start);
        let Range { start, end } = token.map_or(end..end, |it| it.at..it.end());
        Place { text: self.text.clone(), bytes: start as u32..end as u32 }
    }

    pub(crate) fn error(&self, why: impl Into<String>, token: Option<&Token>) -> Error {
        Error::query(why).at(Some(&self.place(token)))
    }

    /// At the first token that passes a test, if any does.
    pub(crate) fn error_at(&self, why: impl Into<String>, test: impl Fn(&Token) -> bool) -> Error {
        Error::query(why).at(self
            .tokens()
            .into_iter()
            .find(test)
            .map(|it| self.place(Some(&it)))
            .as_ref())
    }

    pub(crate) fn selects_all(&self) -> bool {
        let mut after = self.tokens().into_iter().skip_while(|it| !it.is("SELECT")).skip(1);
        after.find(|it| !it.is("DISTINCT") && !it.is("REDUCED")).is_some_and(|it| it.is("*"))
    }

    /// With its variables as they first appear in this text.
    pub(crate) fn in_written_order(&self, rows: Relation) -> Relation {
        let (tokens, mut names) =
            (self.tokens(), rows.variables.names().cloned().collect::<Vec<Name>>());
        let first = |name: &str| tokens.iter().position(|it| it.variable() == Some(name));
        names.sort_by_cached_key(|name| (is_hidden(name), first(name)));
        rows.project(&names)
    }

    /// Some prefixes, and then those that it declares.
    pub(crate) fn prefixes_after(&self, earlier: &Prefixes) -> Prefixes {
        let declared = |it: &[Token]| {
            Some((it[1].prefix().filter(|_| it[0].is("PREFIX"))?.into(), it[2].inner()?.into()))
        };
        earlier.iter().cloned().chain(self.tokens().windows(3).filter_map(declared)).collect()
    }
}

/// Part of a query: our own text, or a user's.
pub enum Piece<'a> {
    Own(&'a str),
    Given(&'a Snippet),
}

/// A token as the parser is to see it.
struct Spelling<'a> {
    token: Token<'a>,
    snippet: Option<&'a Snippet>,
    before: &'static str,
    text: &'a str,
    after: &'static str,
}

struct Text<'a> {
    spellings: Vec<Spelling<'a>>,
    /// The user's last piece.
    last: Option<&'a Snippet>,
    depth: usize,
}

/// Gives `plan` the query, on a stack that is deep enough to walk and to drop it.
pub fn parsed<R>(
    pieces: &[Piece],
    prefixes: &Prefixes,
    options: &Options,
    plan: impl FnOnce(&Query) -> Result<R>,
) -> Result<R> {
    let text = Text::new(pieces)?;
    let parser = text.parser(prefixes, options)?;
    let stack = (64 << 10) * (2 + text.depth) + 256 * text.spellings.len();
    stacker::maybe_grow(stack, stack, || match parser.clone().parse_query(&text.written(" ").0) {
        Ok(query) => plan(&query),
        Err(_) => Err(text.syntax_error(parser)),
    })
}

impl<'a> Text<'a> {
    fn new(pieces: &[Piece<'a>]) -> Result<Text<'a>> {
        let mut text = Text { spellings: Vec::new(), last: None, depth: 0 };
        for piece in pieces {
            let (tokens, snippet) = match *piece {
                Piece::Own(own) => (Token::all(own, 0), None),
                Piece::Given(snippet) => (snippet.tokens(), Some(snippet)),
            };
            if let Some(snippet) = snippet {
                (text.last, text.depth) =
                    (Some(snippet), text.depth.max(checked_depth(snippet, &tokens)?));
            }
            // Each step of the algebra that can name results is a `SELECT` clause by itself.
            let (mut is_grouping, mut aliases) = (false, (pieces.len() > 1).then(Vec::new));
            for (at, &token) in tokens.iter().enumerate() {
                let is = |offset: isize, word| {
                    tokens.get(at.wrapping_add_signed(offset)).is_some_and(|it| it.is(word))
                };
                let respelt = RESPELT.iter().find(|it| token.is(it.0) && is(1, "("));
                let is_apart = |it: &Token| it.nesting() != 0 || it.is(",") || it.is(";");
                let is_joined = tokens.get(at + 1).is_some_and(|next| {
                    next.at == token.end() && !is_apart(next) && !is_apart(&token)
                        || next.is("(") && TOUCHING.iter().any(|it| token.is(it))
                });
                let after = if is_joined { "" } else { " " };
                is_grouping =
                    token.is("GROUP") || is_grouping && !token.is("}") && !token.is("SELECT");
                let truth = ["true", "false"].into_iter().find(|it| token.is(it));
                let own = respelt.map(|it| it.1).or(truth).unwrap_or(token.text);
                // The parser drops the new name in `GROUP BY (?a AS ?b)`.
                let is_renamed = token.class == Class::Variable
                    && is(-1, "(")
                    && is(1, "AS")
                    && (is_grouping || pieces.len() > 1);
                // Beside aggregates, it also takes a name that the same clause gave for unbound.
                let name = token.variable();
                let is_reused = !is(-2, "BOUND")
                    && !is(-1, "AS")
                    && aliases.iter().flatten().any(|it| Some(*it) == name);
                match &mut aliases {
                    _ if token.is("SELECT") => aliases = Some(Vec::new()),
                    _ if token.is("{") => aliases = None,
                    Some(aliases) if is(-1, "AS") => aliases.extend(name),
                    _ => {}
                }
                let (before, after) =
                    if is_renamed || is_reused { ("COALESCE(", ") ") } else { ("", after) };
                text.spellings.push(Spelling { token, snippet, before, text: own, after });
            }
        }
        Ok(text)
    }

    /// It knows just the prefixes that are used, as each takes time to check.
    fn parser(&self, prefixes: &Prefixes, options: &Options) -> Result<SparqlParser> {
        let mut parser = SparqlParser::new();
        if let Some(base) = &options.base {
            let wrong =
                |why| Error::query(format!("the base {} is no absolute IRI: {why}", quoted(base)));
            parser = parser.with_base_iri(base).map_err(wrong)?;
        }
        let usual = [
            ("rdf", rdf::TYPE.as_str().trim_end_matches("type")),
            ("rdfs", "http://www.w3.org/2000/01/rdf-schema#"),
            ("owl", "http://www.w3.org/2002/07/owl#"),
            ("xsd", XSD),
            ("kernel", KERNELS),
        ];
        let mut known: Vec<&str> = Vec::new();
        for (at, Spelling { token, .. }) in self.spellings.iter().enumerate() {
            let Some(prefix) = token.prefix().filter(|it| !known.contains(it)) else { continue };
            known.push(prefix);
            if at > 0 && self.spellings[at - 1].token.is("PREFIX") {
                continue;
            }
            let given =
                prefixes.iter().chain(&options.prefixes).map(|(name, iri)| (&**name, &**iri));
            let (_, iri) =
                usual.into_iter().chain(given).rfind(|it| it.0 == prefix).ok_or_else(|| {
                    self.error(format!("the prefix `{prefix}:` is not declared"), at)
                })?;
            let wrong =
                |why| self.error(format!("the prefix `{prefix}:` is no absolute IRI: {why}"), at);
            parser = parser.with_prefix(prefix, iri).map_err(wrong)?;
        }
        Ok(parser)
    }

    /// On one line, but for what is in strings. Also gives where each token starts.
    fn written(&self, gap: &str) -> (String, Vec<usize>) {
        let (mut text, mut starts) = (String::new(), Vec::new());
        for it in &self.spellings {
            starts.push(text.len());
            text.extend([
                it.before,
                it.text,
                it.after.trim(),
                if it.after.is_empty() { "" } else { gap },
            ]);
        }
        (text, starts)
    }

    /// At that token if it is the user's, and else at the end of theirs.
    fn error(&self, why: String, at: usize) -> Error {
        let given = self.spellings.get(at).and_then(|it| Some(it.snippet?.place(Some(&it.token))));
        Error::query(why).at(given.or(self.last.map(|it| it.place(None))).as_ref())
    }

    fn syntax_error(&self, parser: SparqlParser) -> Error {
        let form = self
            .spellings
            .iter()
            .position(|it| FORMS.iter().chain(&UPDATES).any(|word| it.token.is(word)));
        if let Some(at) =
            form.filter(|at| UPDATES.iter().any(|it| self.spellings[*at].token.is(it)))
        {
            let word = self.spellings[at].text.to_uppercase();
            return self.error(format!("{word} is an update, and only queries are run"), at);
        }
        // With gaps as long as any keyword, no attempt at one token reaches the next.
        let (text, starts) = self.written(&" ".repeat(16));
        let message = |text: &str| {
            parser.clone().parse_query(text).err().map(|it| it.to_string()).unwrap_or_default()
        };
        let offset = offset_in(&text, &message(&text));
        let mut at = if offset < text.len() {
            starts.partition_point(|it| *it <= offset).saturating_sub(1)
        } else {
            starts.len()
        };
        // What is wrong with a whole group or query is said where that ends.
        if self.spellings.get(at).is_none_or(|it| it.token.is("}")) {
            let message = message(&text[..starts.get(at).map_or(text.len(), |it| *it)]);
            let sentences =
                message.split_once("expected ").map_or("", |it| it.1).trim_start_matches("one of ");
            let is_sentence = |it: &&str| {
                it.starts_with(char::is_uppercase)
                    && it.matches(' ').count() > 3
                    && !it.contains("1.2")
            };
            if let Some(sentence) = sentences.split(", ").find(is_sentence) {
                let sentence =
                    sentence.replace("that is unbound", "that is neither grouped nor aggregated");
                return self.error(sentence.replacen("The ", "the ", 1), at);
            }
        }
        while at > 0
            && self
                .spellings
                .get(at - 1)
                .is_some_and(|it| it.after.is_empty() && it.token.class == Class::Word)
        {
            at -= 1;
        }
        let why = match self.spellings.get(at).filter(|it| it.snippet.is_some()).map(|it| it.token)
        {
            None => "syntax error: the text ends too soon".to_owned(),
            Some(token)
                if token.class == Class::Iri
                    && oxiri::Iri::parse(token.inner().unwrap_or_default()).is_err() =>
            {
                format!("{} is no absolute IRI, and no BASE makes it one", quoted(token.text))
            }
            Some(token) => format!("syntax error at {}", quoted(token.text)),
        };
        self.error(why, at)
    }
}

/// The byte that a message of the form `error at 1:20: ..` means.
fn offset_in(text: &str, message: &str) -> usize {
    let mut numbers =
        message.trim_start_matches("error at ").split(':').map(|it| it.parse().unwrap_or(1usize));
    let (line, column) = (numbers.next().unwrap_or(1), numbers.next().unwrap_or(1));
    let start: usize = text.split_inclusive('\n').take(line - 1).map(str::len).sum();
    start + text[start..].chars().take(column - 1).map(char::len_utf8).sum::<usize>()
}

/// How deep its brackets go. They have to match, so that a piece of a query stays one.
fn checked_depth(snippet: &Snippet, tokens: &[Token]) -> Result<usize> {
    // Each open bracket, with the number of `!` that apply within it.
    let (mut open, mut deepest, mut negations) = (Vec::<(&Token, usize)>::new(), 0, 0);
    for token in tokens {
        let around = open.last().map_or(0, |it| it.1);
        let refusal = |why: String| Err(snippet.error(why, Some(token)));
        match token.nesting() {
            1 => open.push((token, around + std::mem::take(&mut negations))),
            -1 if open.pop().is_none_or(|it| {
                !["()", "[]", "{}"].contains(&&*[it.0.text, token.text].concat())
            }) =>
            {
                return refusal(format!(
                    "syntax error: this `{}` closes nothing that is open",
                    token.text
                ));
            }
            _ if token.is("!") => negations += 1,
            _ if token.class == Class::Text && token.inner().is_none() => {
                return refusal("the string is never closed".into());
            }
            _ if token.is("SERVICE") => {
                return refusal("SERVICE is not supported, as a query never fetches a URL".into());
            }
            _ if token.class != Class::Word && token.class != Class::Iri => negations = 0,
            _ => {}
        }
        deepest = deepest.max(open.len());
        if deepest > MOST_BRACKETS {
            return refusal(format!("brackets are nested more than {MOST_BRACKETS} deep"));
        } else if around + negations > MOST_NEGATIONS {
            return refusal(format!("`!` is nested more than {MOST_NEGATIONS} deep"));
        }
    }
    match open.last() {
        Some((token, _)) => Err(snippet
            .error(format!("syntax error: this `{}` is never closed", token.text), Some(token))),
        None => Ok(deepest),
    }
}
