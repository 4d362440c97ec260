//! The statements that there are. `sqlparser` reads their queries, names and types; the few words
//! around those are read here, so that no clause is taken that nothing would act on.

use spelter_table::{Error, Result};
use sqlparser::ast::{DataType, Expr, Ident, ObjectName, Query, TableFactor};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan};

use super::dialect::{Spelter, begins_query, is_reserved};
use super::tokens::keyword;
use super::{MAX_NESTING, Spanned, Text, Tokens, unsupported};

pub(crate) enum Statement {
    Query(Box<Query>),
    Explain { analyzes: bool, query: Box<Query> },
    Describe(Subject),
    ShowTables,
    Create { name: ObjectName, replaces: bool, may_exist: bool, definition: Definition },
    Insert { name: ObjectName, columns: Vec<Ident>, by_name: bool, query: Box<Query> },
    Drop { names: Vec<ObjectName>, is_view: bool, may_be_missing: bool },
    Copy { subject: Subject, path: Box<Expr>, options: Vec<(Ident, Option<Expr>)> },
}

pub(crate) enum Subject {
    Query(Box<Query>),
    Table(Box<TableFactor>),
}

pub(crate) enum Definition {
    /// `span` covers the whole query.
    View {
        columns: Vec<Ident>,
        query: Box<Query>,
        span: Span,
    },
    Loaded {
        columns: Vec<Ident>,
        query: Box<Query>,
    },
    Empty {
        columns: Vec<ColumnDefinition>,
        unique: Vec<UniqueKey>,
    },
}

pub(crate) struct ColumnDefinition {
    pub name: Ident,
    pub ty: DataType,
    pub default: Option<Span>,
    pub is_required: bool,
}

pub(crate) struct UniqueKey {
    pub columns: Vec<Ident>,
    pub is_primary: bool,
}

type Parsed<T> = std::result::Result<T, ParserError>;

/// Parses a statement and lends it to `then`.
///
/// A chain of operators is a tree as deep as it is long, which is dropped by recursion. So a long
/// statement gets a stack to match. Its pages are not touched unless they are needed.
pub(crate) fn with_statement<T>(
    text: &Text,
    tokens: Tokens,
    then: impl FnOnce(&Statement) -> Result<T>,
) -> Result<T> {
    let is_leaf = |it: &&TokenWithSpan| {
        use Token::{Comma, LParen, Number, RParen, SingleQuotedString};
        matches!(it.token, Comma | LParen | RParen | Number(..) | SingleQuotedString(_))
    };
    let links = tokens.0.len() - tokens.0.iter().filter(is_leaf).count();
    let run = || then(&parse(text, tokens)?);
    if links < 500 {
        spelter::ir::deeper(run)
    } else {
        stacker::grow(MAX_NESTING * (64 << 10) + links * 256, run)
    }
}

fn parse(text: &Text, tokens: Tokens) -> Result<Statement> {
    let span = tokens.span();
    let dialect = Spelter::new(tokens.0.len());
    let parser = |tokens| {
        Parser::new(&dialect).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens)
    };
    let mut whole = parser(tokens.0);
    let parsed = statement(&mut whole, span).and_then(|statement| match whole.peek_token_ref() {
        TokenWithSpan { token: Token::EOF, .. } => Ok(statement),
        next => whole.expected_ref("the end of the statement", next),
    });
    let mut failure = match parsed {
        Ok(statement) => return Ok(statement),
        Err(error) => Failure::new(error, span, text),
    };

    // The parser backs out of a subquery that is wrong, and then stops at its first word.
    let mut tokens = whole.into_tokens();
    while let Some(start) = tokens.iter().position(|it| it.span.start == failure.at)
        && start > 0
        && tokens[start - 1].token == Token::LParen
        && begins_query(&tokens[start].token)
    {
        let mut inner = parser(tokens.split_off(start));
        let outcome = inner.parse_query().and_then(|_| inner.expect_token(&Token::RParen));
        tokens = inner.into_tokens();
        let Err(error) = outcome else { break };
        failure = Failure::new(error, span, text);
    }
    Err(failure.explained(&tokens, text))
}

struct Failure {
    error: Error,
    at: Location,
}

impl Failure {
    /// The parser gives a location only as the end of its message.
    fn new(error: ParserError, statement: Span, text: &Text) -> Failure {
        let (ParserError::ParserError(message) | ParserError::TokenizerError(message)) = error
        else {
            let message = format!("the statement is nested more than {MAX_NESTING} levels deep");
            return Failure { error: Error::query(message), at: statement.start };
        };
        let located = message.rsplit_once(" at Line: 1, Column: ");
        let located = located.and_then(|(message, at)| Some((message, at.parse().ok()?)));
        let (message, at) = located.unwrap_or((&message, statement.end.column));
        let at = Location::new(1, at);
        let message = match message.strip_prefix("Expected: ") {
            Some(rest) => match rest.split_once(", found: ") {
                Some((wanted, "EOF")) => format!("syntax error: expected {wanted} after this"),
                // The token may have been respelled, or be a long string.
                Some((wanted, _)) => {
                    let found = text.of(&Span::new(at, at));
                    format!("syntax error: expected {wanted}, found `{found:.40}`")
                }
                None => format!("syntax error: expected {rest}"),
            },
            None => message.into(),
        };
        Failure { error: Error::query(message), at }
    }

    /// Names the feature, if the parser stopped at one of DuckDB's that it does not know.
    fn explained(self, tokens: &[TokenWithSpan], text: &Text) -> Error {
        const FEATURES: [(&[&str], &str); 9] = [
            (&["positional", "join"], "POSITIONAL JOIN"),
            (&["using", "sample"], "USING SAMPLE"),
            (&["exclude", "current"], "EXCLUDE in a window frame"),
            (&["exclude", "group"], "EXCLUDE in a window frame"),
            (&["exclude", "ties"], "EXCLUDE in a window frame"),
            (&["on", "conflict"], "ON CONFLICT"),
            (&["returning"], "RETURNING"),
            (&["pivot"], "this form of PIVOT"),
            (&["unpivot"], "this form of UNPIVOT"),
        ];
        let span = Span::new(self.at, self.at);
        if let Some(asof) = tokens.iter().find(|it| keyword(&it.token) == K::ASOF)
            && asof.span.first(text) <= span.first(text)
        {
            return text.locate(unsupported("ASOF with this kind of join"), &asof.span);
        }
        let rest = tokens.iter().skip_while(|it| it.span.start != self.at);
        let words: Vec<String> =
            rest.take(2).map(|it| it.token.to_string().to_lowercase()).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let feature = FEATURES.iter().find(|(start, _)| words.starts_with(start));
        text.locate(feature.map_or(self.error, |(_, name)| unsupported(name)), &span)
    }
}

/// Refuses the feature that begins at the next token.
fn refuse<T>(parser: &Parser, feature: &str) -> Parsed<T> {
    let at = parser.peek_token_ref().span.start;
    Err(ParserError::ParserError(format!("{}{at}", unsupported(feature).message)))
}

fn next_word(parser: &Parser) -> String {
    parser.peek_token_ref().token.to_string().to_uppercase()
}

fn is_at_query(parser: &Parser) -> bool {
    let token = &parser.peek_token_ref().token;
    begins_query(token) || *token == Token::LParen || keyword(token) == K::TABLE
}

fn statement(parser: &mut Parser, span: Span) -> Parsed<Statement> {
    if is_at_query(parser) {
        return Ok(Statement::Query(parser.parse_query()?));
    }
    let (word, name) = (keyword(&parser.peek_token_ref().token), next_word(parser));
    parser.advance_token();
    match word {
        K::EXPLAIN => {
            let analyzes = parser.parse_keyword(K::ANALYZE);
            if !is_at_query(parser) {
                return refuse(parser, &format!("EXPLAIN {}", next_word(parser)));
            }
            Ok(Statement::Explain { analyzes, query: parser.parse_query()? })
        }
        K::SHOW if parser.parse_keyword(K::TABLES) => Ok(Statement::ShowTables),
        K::DESCRIBE | K::DESC | K::SHOW => Ok(Statement::Describe(subject(parser)?)),
        K::CREATE => create(parser, span),
        K::INSERT => insert(parser),
        K::DROP => {
            let is_view = table_or_view(parser, "DROP")?;
            let may_be_missing = parser.parse_keywords(&[K::IF, K::EXISTS]);
            let names = parser.parse_comma_separated(object_name)?;
            Ok(Statement::Drop { names, is_view, may_be_missing })
        }
        K::COPY => copy(parser),
        _ => {
            parser.prev_token();
            if word == K::NoKeyword && name != "SUMMARIZE" {
                return parser.expected_ref("a statement", parser.peek_token_ref());
            }
            refuse(parser, &name)
        }
    }
}

fn subject(parser: &mut Parser) -> Parsed<Subject> {
    Ok(match is_at_query(parser) {
        true => Subject::Query(parser.parse_query()?),
        false => Subject::Table(Box::new(parser.parse_table_factor()?)),
    })
}

fn object_name(parser: &mut Parser) -> Parsed<ObjectName> {
    if is_reserved(keyword(&parser.peek_token_ref().token)) {
        return parser.expected_ref("a name", parser.peek_token_ref());
    }
    parser.parse_object_name(false)
}

fn names(parser: &mut Parser) -> Parsed<Vec<Ident>> {
    parser.parse_parenthesized(|parser| parser.parse_comma_separated(Parser::parse_identifier))
}

/// A list of names, unless a query or something else comes next.
fn optional_names(parser: &mut Parser) -> Parsed<Vec<Ident>> {
    let [first, second, third] = parser.peek_tokens_ref();
    let is_list = first.token == Token::LParen
        && matches!(second.token, Token::Word(_))
        && matches!(third.token, Token::Comma | Token::RParen);
    if is_list { names(parser) } else { Ok(Vec::new()) }
}

/// Whether it is a view.
fn table_or_view(parser: &mut Parser, verb: &str) -> Parsed<bool> {
    match parser.parse_one_of_keywords(&[K::TABLE, K::VIEW]) {
        Some(kind) => Ok(kind == K::VIEW),
        None => refuse(parser, &format!("{verb} {}", next_word(parser))),
    }
}

fn create(parser: &mut Parser, span: Span) -> Parsed<Statement> {
    let replaces = parser.parse_keywords(&[K::OR, K::REPLACE]);
    // Nothing outlives its session, so all is temporary.
    let _ = parser.parse_one_of_keywords(&[K::TEMP, K::TEMPORARY]);
    let is_view = table_or_view(parser, "CREATE")?;
    let may_exist = parser.parse_keywords(&[K::IF, K::NOT, K::EXISTS]);
    let name = object_name(parser)?;
    let columns = optional_names(parser)?;
    let definition = if !is_view && columns.is_empty() && parser.consume_token(&Token::LParen) {
        column_definitions(parser)?
    } else {
        parser.expect_keyword_is(K::AS)?;
        let span = Span::new(parser.peek_token_ref().span.start, span.end);
        let query = parser.parse_query()?;
        match is_view {
            true => Definition::View { columns, query, span },
            false => Definition::Loaded { columns, query },
        }
    };
    Ok(Statement::Create { name, replaces, may_exist, definition })
}

/// Whether a primary key or a unique one comes next, if either does.
fn key_kind(parser: &mut Parser) -> Option<bool> {
    let is_primary = parser.parse_keywords(&[K::PRIMARY, K::KEY]);
    (is_primary || parser.parse_keyword(K::UNIQUE)).then_some(is_primary)
}

fn column_definitions(parser: &mut Parser) -> Parsed<Definition> {
    let (mut columns, mut unique) = (Vec::new(), Vec::new());
    parser.parse_comma_separated(|parser| {
        if let Some(is_primary) = key_kind(parser) {
            unique.push(UniqueKey { columns: names(parser)?, is_primary });
            return Ok(());
        }
        if parser.peek_one_of_keywords(&[K::CHECK, K::FOREIGN, K::CONSTRAINT]).is_some() {
            return refuse(parser, &format!("{} in CREATE TABLE", next_word(parser)));
        }
        let (name, ty) = (parser.parse_identifier()?, parser.parse_data_type()?);
        let mut column = ColumnDefinition { name, ty, default: None, is_required: false };
        while matches!(parser.peek_token_ref().token, Token::Word(_)) {
            if let Some(is_primary) = key_kind(parser) {
                unique.push(UniqueKey { columns: vec![column.name.clone()], is_primary });
            } else if parser.parse_keywords(&[K::NOT, K::NULL]) {
                column.is_required = true;
            } else if parser.parse_keyword(K::DEFAULT) {
                let start = parser.peek_token_ref().span;
                // It stops before `NOT NULL`.
                parser.parse_subexpr(super::dialect::MATCH)?;
                column.default = Some(start.union(&parser.get_current_token().span));
            } else if !parser.parse_keyword(K::NULL) {
                return refuse(parser, &format!("{} in CREATE TABLE", next_word(parser)));
            }
        }
        columns.push(column);
        Ok(())
    })?;
    parser.expect_token(&Token::RParen)?;
    Ok(Definition::Empty { columns, unique })
}

fn insert(parser: &mut Parser) -> Parsed<Statement> {
    if parser.peek_keyword(K::OR) {
        return refuse(parser, "INSERT OR REPLACE or IGNORE");
    }
    parser.expect_keyword_is(K::INTO)?;
    let name = object_name(parser)?;
    let by_name = parser.parse_keywords(&[K::BY, K::NAME]);
    let columns = if by_name { Vec::new() } else { optional_names(parser)? };
    Ok(Statement::Insert { name, columns, by_name, query: parser.parse_query()? })
}

fn copy(parser: &mut Parser) -> Parsed<Statement> {
    let subject = subject(parser)?;
    // A `FROM` here has had a `SELECT` put before it.
    if parser.peek_keyword(K::SELECT) {
        return refuse(parser, "COPY FROM");
    }
    parser.expect_keyword_is(K::TO)?;
    if matches!(parser.peek_token_ref().token, Token::Word(_)) {
        return refuse(parser, &format!("COPY TO {}", next_word(parser)));
    }
    let path = Expr::Value(parser.parse_value()?);
    let _ = parser.parse_keyword(K::WITH);
    let mut options = Vec::new();
    if parser.consume_token(&Token::LParen) {
        options = parser.parse_comma_separated(|parser| {
            let name = parser.parse_identifier()?;
            let _ = parser.consume_token(&Token::Eq);
            let is_bare = matches!(parser.peek_token_ref().token, Token::Comma | Token::RParen);
            Ok((name, if is_bare { None } else { Some(parser.parse_expr()?) }))
        })?;
        parser.expect_token(&Token::RParen)?;
    }
    Ok(Statement::Copy { subject, path: Box::new(path), options })
}
