//! A table as the argument of a call: `TABLE t PARTITION BY a ORDER BY b`, as in SQL:2016.
//!
//! The parser's tree has no place for one, so it is held as `TABLE(query) OVER (..)`, which no
//! expression can be written as. The word `TABLE` is put in where it has been left out.

use sqlparser::ast::{
    Expr, Function, FunctionArguments, Ident, ObjectName, OrderByExpr, Query, Value, WindowSpec,
    WindowType,
};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::dialect::{begins_query, is_reserved};
use super::tokens::keyword;

type Parsed<T> = Result<T, ParserError>;

pub(crate) struct Input<'a> {
    pub rows: Rows<'a>,
    pub partition: &'a [Expr],
    pub order: &'a [OrderByExpr],
}

pub(crate) enum Rows<'a> {
    Named(Vec<&'a Ident>),
    /// In single quotes, as a file's name is.
    Quoted(&'a str),
    Query(&'a Query),
}

impl<'a> Input<'a> {
    /// A name or a subquery by itself is a table too.
    pub fn of(expr: &'a Expr) -> Option<Input<'a>> {
        let plain = |rows| Some(Input { rows, partition: &[], order: &[] });
        match expr {
            Expr::Identifier(name) => plain(Rows::Named(vec![name])),
            Expr::CompoundIdentifier(parts) => plain(Rows::Named(parts.iter().collect())),
            Expr::Value(it) if let Value::SingleQuotedString(name) = &it.value => {
                plain(Rows::Quoted(name))
            }
            Expr::Subquery(query) => plain(Rows::Query(query)),
            Expr::Function(function) => Input::marked(function),
            _ => None,
        }
    }

    pub fn marked(function: &'a Function) -> Option<Input<'a>> {
        let Some(WindowType::WindowSpec(spec)) = &function.over else { return None };
        let rows = match &function.args {
            FunctionArguments::Subquery(query) => Rows::Query(query),
            FunctionArguments::None => {
                Rows::Named(function.name.0.iter().filter_map(|part| part.as_ident()).collect())
            }
            FunctionArguments::List(_) => return None,
        };
        Some(Input { rows, partition: &spec.partition_by, order: &spec.order_by })
    }
}

/// From its word `TABLE` on.
pub(super) fn parse(parser: &mut Parser) -> Parsed<Expr> {
    let word = parser.next_token().span;
    let [first, second] = parser.peek_tokens_ref();
    let is_enclosed = first.token == Token::LParen;
    let is_query = is_enclosed
        && (begins_query(&second.token)
            || second.token == Token::LParen
            || keyword(&second.token) == K::TABLE);
    let name = |parser: &mut Parser| {
        if is_reserved(keyword(&parser.peek_token_ref().token)) {
            return parser.expected_ref("a table", parser.peek_token_ref());
        }
        parser.parse_object_name(false)
    };
    let (name, args) = if is_query {
        let query = parser.parse_parenthesized(Parser::parse_query)?;
        (ObjectName::from(vec![Ident::with_span(word, "")]), FunctionArguments::Subquery(query))
    } else if is_enclosed {
        (parser.parse_parenthesized(name)?, FunctionArguments::None)
    } else {
        (name(parser)?, FunctionArguments::None)
    };
    let partition_by = keys(parser, K::PARTITION, |it| it.parse_expr())?;
    let order_by = keys(parser, K::ORDER, |it| it.parse_order_by_expr())?;
    let spec = WindowSpec { window_name: None, partition_by, order_by, window_frame: None };
    Ok(Expr::Function(Function {
        name,
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args,
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: Some(WindowType::WindowSpec(spec)),
    }))
}

/// A list in parentheses, or one that ends before the next constant or named argument.
fn keys<T>(parser: &mut Parser, clause: K, key: fn(&mut Parser) -> Parsed<T>) -> Parsed<Vec<T>> {
    if !parser.parse_keywords(&[clause, K::BY]) {
        return Ok(Vec::new());
    }
    let listed = parser.maybe_parse(|parser| {
        let keys = parser.parse_parenthesized(|parser| parser.parse_comma_separated(key))?;
        let next = parser.peek_token_ref();
        let is_whole = keyword(&next.token) == K::ORDER
            || next.token == Token::RParen
            || next.token == Token::Comma && (keys.len() > 1 || !has_another_key(parser));
        if is_whole { Ok(keys) } else { parser.expected_ref("the end of the keys", next) }
    })?;
    if let Some(keys) = listed {
        return Ok(keys);
    }
    let mut keys = vec![key(parser)?];
    while has_another_key(parser) {
        parser.advance_token();
        keys.push(key(parser)?);
    }
    Ok(keys)
}

fn has_another_key(parser: &Parser) -> bool {
    let [comma, first, second] = parser.peek_tokens_ref().map(|it| &it.token);
    let is_key = match (first, second) {
        (Token::Word(_), Token::RArrow | Token::Assignment | Token::Eq) => false,
        (Token::Word(_), Token::SingleQuotedString(_)) => false,
        (Token::Word(word), _) => {
            !matches!(word.keyword, K::TABLE | K::NULL | K::TRUE | K::FALSE | K::INTERVAL)
        }
        (Token::Minus | Token::LParen, next) => {
            matches!(next, Token::Word(_)) && !begins_query(next)
        }
        _ => false,
    };
    *comma == Token::Comma && is_key
}

/// Puts `TABLE` before a first argument that `PARTITION BY` follows, or `ORDER BY` in a `FROM`.
pub(super) fn with_marked_inputs(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    /// A pair of parentheses.
    #[derive(Clone, Copy, Default)]
    struct Pair {
        start: usize,
        is_in_from: bool,
        /// It has the arguments of a table function.
        is_call: bool,
    }
    let word = |at: usize| tokens.get(at).map_or(K::NoKeyword, |it| keyword(&it.token));
    if !(0..tokens.len()).any(|at| matches!(word(at), K::PARTITION | K::ORDER)) {
        return tokens;
    }
    let (mut pair, mut outer, mut marks) = (Pair::default(), Vec::new(), Vec::new());
    for (at, TokenWithSpan { token, .. }) in tokens.iter().enumerate() {
        let mut first = at;
        match (token, keyword(token)) {
            (Token::LParen, _) => {
                let before = at.checked_sub(2).map_or(&Token::EOF, |at| &tokens[at].token);
                let begins_table = matches!(before, Token::Comma | Token::LParen)
                    || matches!(keyword(before), K::FROM | K::JOIN | K::LATERAL);
                let name = at.checked_sub(1).map(|at| &tokens[at].token);
                let is_name = matches!(name, Some(Token::Word(it)) if !is_reserved(it.keyword));
                let is_call = pair.is_in_from && begins_table && is_name;
                let is_in_from = pair.is_in_from && name.is_some_and(|it| keyword(it) == K::TABLE);
                outer.push(std::mem::replace(&mut pair, Pair { start: at, is_in_from, is_call }));
            }
            (Token::RParen, _) => {
                first = std::mem::replace(&mut pair, outer.pop().unwrap_or_default()).start;
            }
            (_, K::FROM | K::JOIN) => pair.is_in_from = true,
            (_, K::SELECT | K::WHERE | K::BY | K::HAVING | K::QUALIFY | K::WINDOW) => {
                pair.is_in_from = false;
            }
            _ => {}
        }
        let has_keys = matches!(word(at + 1), K::PARTITION | K::ORDER) && word(at + 2) == K::BY;
        marks.extend((has_keys && pair.is_call && first == pair.start + 1).then_some(first));
    }
    if marks.is_empty() {
        return tokens;
    }
    marks.sort_unstable();
    let mut done = Vec::with_capacity(tokens.len() + marks.len());
    for (at, token) in tokens.drain(..).enumerate() {
        if marks.binary_search(&at).is_ok() {
            done.push(TokenWithSpan::new(Token::make_keyword("TABLE"), token.span));
        }
        done.push(token);
    }
    done
}
