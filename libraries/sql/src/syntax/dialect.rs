//! DuckDB's grammar, as a dialect of `sqlparser`: its precedences, its reserved words, and the
//! start of an expression.
//!
//! The parser's own way to start an expression tries a type first and backs out with an error, and
//! it takes a keyword for a name when the rest fails. Deciding here is quicker, and keeps the error.

use std::any::TypeId;
use std::cell::Cell;

use sqlparser::ast::{
    BinaryOperator, CastKind, DateTimeField, Expr, Interval, ObjectName, UnaryOperator, Value,
};
use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::keywords::Keyword as K;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token};

use super::tokens::keyword;

#[derive(Debug)]
pub(super) struct Spelter {
    /// How many more expressions may be started. It bounds the parser's backtracking.
    fuel: Cell<usize>,
}

const OR: u8 = 10;
const AND: u8 = 20;
const NOT: u8 = 30;
const IS: u8 = 40;
const COMPARISON: u8 = 50;
pub(super) const MATCH: u8 = 60;
const OTHER: u8 = 70;
const SUM: u8 = 80;
const PRODUCT: u8 = 90;
const POWER: u8 = 100;
const ZONE: u8 = 110;
const SIGN: u8 = 120;
const CAST: u8 = 140;

/// The words that may follow a comma at the end of a list.
fn begins_clause(word: K) -> bool {
    use K::*;
    matches!(
        word,
        SELECT | FROM | WHERE | GROUP | HAVING | WINDOW | QUALIFY | ORDER | LIMIT | OFFSET | FETCH
    ) || matches!(word, UNION | EXCEPT | INTERSECT | INTO)
}

/// The words that need quotes to be names.
pub(super) fn is_reserved(word: K) -> bool {
    use K::*;
    begins_clause(word)
        || matches!(
            word,
            ALL | AND | ANY | ARRAY | AS | ASC | CASE | CAST | CHECK | COLLATE | CREATE
        )
        || matches!(word, DEFAULT | DESC | DISTINCT | ELSE | END | FALSE | FOR | IN | LATERAL | NOT)
        || matches!(word, NULL | ON | OR | PIVOT | RETURNING | SOME | TABLE | THEN | TO | TRUE)
        || matches!(word, UNPIVOT | USING | WHEN | WITH | JOIN | IS | BETWEEN | LIKE | ILIKE)
}

fn begins_join(word: K) -> bool {
    use K::*;
    matches!(word, INNER | LEFT | RIGHT | FULL | OUTER | CROSS | NATURAL | SEMI | ANTI | ASOF)
        || word == GLOBAL
}

pub(super) fn begins_query(token: &Token) -> bool {
    matches!(keyword(token), K::SELECT | K::WITH | K::FROM | K::VALUES)
}

impl Spelter {
    pub fn new(tokens: usize) -> Spelter {
        Spelter { fuel: Cell::new(1000 + 50 * tokens) }
    }

    /// Gives nothing where the parser's own way will do.
    fn start(&self, parser: &mut Parser) -> Result<Option<Expr>, ParserError> {
        let fuel = self.fuel.get().checked_sub(1).ok_or(ParserError::RecursionLimitExceeded)?;
        self.fuel.set(fuel);
        let [first, second, third] = parser.peek_tokens_ref();
        let expr = match (&first.token, &second.token) {
            (Token::Number(..) | Token::SingleQuotedString(_) | Token::Placeholder(_), _) => {
                Expr::Value(parser.parse_value()?)
            }
            (Token::Minus, Token::Number(digits, _)) if third.token != Token::DoubleColon => {
                let span = Span::new(first.span.start, second.span.end);
                let number = Value::Number(format!("-{digits}"), false).with_span(span);
                parser.advance_token();
                parser.advance_token();
                Expr::Value(number)
            }
            (Token::Minus, _) => prefixed(parser, UnaryOperator::Minus, SIGN)?,
            (Token::Plus, _) => prefixed(parser, UnaryOperator::Plus, SIGN)?,
            (Token::Tilde, _) => prefixed(parser, UnaryOperator::BitwiseNot, OTHER)?,
            (Token::AtSign, _) => prefixed(parser, UnaryOperator::PGAbs, OTHER)?,
            (Token::LParen, inner)
                if keyword(inner) == K::FROM
                    || keyword(inner) == K::VALUES && third.token == Token::LParen =>
            {
                Expr::Subquery(parser.parse_parenthesized(Parser::parse_query)?)
            }
            (Token::LParen, inner) if !matches!(keyword(inner), K::SELECT | K::WITH) => {
                parenthesized(parser)?
            }
            (Token::Word(_), _) => return start_with_word(parser),
            _ => return Ok(None),
        };
        Ok(Some(expr))
    }
}

fn parenthesized(parser: &mut Parser) -> Result<Expr, ParserError> {
    let start = parser.index();
    parser.advance_token();
    let items = <[Expr; 1]>::try_from(parser.parse_comma_separated(Parser::parse_expr)?);
    // In `((SELECT ..) UNION ..)`, what looked like a value was the start of a query.
    let next = keyword(&parser.peek_token_ref().token);
    if matches!(items, Ok([Expr::Subquery(_) | Expr::Nested(_)]))
        && matches!(next, K::UNION | K::EXCEPT | K::INTERSECT | K::ORDER | K::LIMIT | K::OFFSET)
    {
        while parser.index() > start {
            parser.prev_token();
        }
        return Ok(Expr::Subquery(parser.parse_parenthesized(Parser::parse_query)?));
    }
    parser.expect_token(&Token::RParen)?;
    Ok(items.map_or_else(Expr::Tuple, |[only]| Expr::Nested(Box::new(only))))
}

/// Whether the word before this token was meant as a column.
fn follows_name(token: &Token) -> bool {
    matches!(token, Token::Comma | Token::Period | Token::Eq) || keyword(token) == K::FROM
}

fn prefixed(parser: &mut Parser, op: UnaryOperator, precedence: u8) -> Result<Expr, ParserError> {
    parser.advance_token();
    Ok(Expr::UnaryOp { op, expr: Box::new(parser.parse_subexpr(precedence)?) })
}

/// The parser would take the plurals of the longer units for an alias.
fn interval(parser: &mut Parser) -> Result<Expr, ParserError> {
    let mut expr = parser.parse_interval()?;
    let plurals = ["quarters", "decades", "centuries", "millennia"];
    if let Expr::Interval(Interval { leading_field: unit @ None, .. }) = &mut expr
        && let Token::Word(word) = &parser.peek_token_ref().token
        && word.quote_style.is_none()
        && plurals.iter().any(|plural| plural.eq_ignore_ascii_case(&word.value))
    {
        *unit = Some(DateTimeField::Custom(parser.parse_identifier()?));
    }
    Ok(expr)
}

fn start_with_word(parser: &mut Parser) -> Result<Option<Expr>, ParserError> {
    fn skipped<'a, 'b>(parser: &'a mut Parser<'b>) -> &'a mut Parser<'b> {
        parser.advance_token();
        parser
    }
    let before = &parser.get_current_token().token;
    let begins_item = *before == Token::Comma || matches!(keyword(before), K::SELECT | K::DISTINCT);
    let begins_argument =
        matches!(before, Token::LParen | Token::Comma | Token::RArrow | Token::Assignment);
    let [first, second] = parser.peek_tokens_ref();
    let expr = match (keyword(&first.token), &second.token) {
        (K::TABLE, next) if begins_argument && !follows_name(next) => super::inputs::parse(parser)?,
        (K::NULL | K::TRUE | K::FALSE, _) => Expr::Value(parser.parse_value()?),
        (K::CASE, _) => skipped(parser).parse_case_expr()?,
        (K::NOT, _) => prefixed(parser, UnaryOperator::Not, NOT)?,
        (K::CAST, _) => skipped(parser).parse_cast_expr(CastKind::Cast)?,
        (K::TRY_CAST, Token::LParen) => skipped(parser).parse_cast_expr(CastKind::TryCast)?,
        (K::EXISTS, Token::LParen) => skipped(parser).parse_exists_expr(false)?,
        (K::EXTRACT, Token::LParen) => skipped(parser).parse_extract_expr()?,
        (K::TRIM, Token::LParen) => skipped(parser).parse_trim_expr()?,
        (K::OVERLAY, Token::LParen) => skipped(parser).parse_overlay_expr()?,
        (K::SUBSTRING | K::SUBSTR, Token::LParen) => parser.parse_substring()?,
        (
            K::INTERVAL,
            Token::SingleQuotedString(_)
            | Token::Number(..)
            | Token::Placeholder(_)
            | Token::LParen
            | Token::Minus,
        ) => interval(skipped(parser))?,
        (K::POSITION, Token::LParen) | (K::ARRAY, Token::LParen | Token::LBracket) => {
            return Ok(None);
        }
        (K::DEFAULT, Token::Comma | Token::RParen) => Expr::Identifier(parser.parse_identifier()?),
        (word, next) if is_reserved(word) && follows_name(next) => {
            let hint = "is a keyword, so as a name it needs double quotes";
            return Err(ParserError::ParserError(format!("`{first}` {hint}{}", first.span.start)));
        }
        (word, _) if is_reserved(word) => return parser.expected_ref("an expression", first),
        (_, Token::SingleQuotedString(_)) => return Ok(None),
        (K::TIMESTAMP | K::TIME | K::DOUBLE, next)
            if matches!(keyword(next), K::WITH | K::WITHOUT | K::PRECISION) =>
        {
            return Ok(None);
        }
        (_, Token::LParen) => {
            let name = ObjectName::from(vec![parser.parse_identifier()?]);
            parser.parse_function(name)?
        }
        // `total: a + b` is `a + b AS total`.
        (_, Token::Colon) if begins_item => {
            let name = parser.parse_identifier()?;
            Expr::Named { name, expr: Box::new(skipped(parser).parse_expr()?) }
        }
        _ => Expr::Identifier(parser.parse_identifier()?),
    };
    Ok(Some(expr))
}

macro_rules! accepts {
    ($($feature:ident)*) => { $(fn $feature(&self) -> bool { true })* };
}

impl Dialect for Spelter {
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    accepts! {
        allow_extract_custom allow_extract_single_quotes supports_aggregate_order_by_with_empty_args
        supports_array_typedef_with_brackets supports_bitwise_shift_operators
        supports_cte_materialization supports_dictionary_syntax supports_extract_comma_syntax
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr
        supports_in_unparenthesized_expr supports_named_fn_args_with_assignment_operator
        supports_nested_comments supports_notnull_operator supports_numeric_literal_underscores
        supports_order_by_all supports_parens_around_table_factor supports_comma_separated_trim
        supports_select_wildcard_exclude supports_select_wildcard_rename
        supports_select_wildcard_replace supports_string_escape_constant
        supports_tilde_like_match_operator supports_trailing_commas supports_unicode_string_literal
        supports_values_as_table_factor supports_window_function_null_treatment_arg
        supports_in_empty_list
    }

    fn is_identifier_start(&self, character: char) -> bool {
        character.is_ascii_alphabetic()
            || character == '_'
            || !character.is_ascii() && !character.is_whitespace()
    }

    fn is_identifier_part(&self, character: char) -> bool {
        self.is_identifier_start(character) || character.is_ascii_digit() || character == '$'
    }

    fn supports_string_literal_column_alias(&self, explicit: bool) -> bool {
        explicit
    }

    fn supports_string_literal_table_alias(&self, explicit: bool) -> bool {
        explicit
    }

    /// The parser asks this of the word after a comma, to tell if the list goes on.
    fn is_column_alias(&self, word: &K, parser: &mut Parser) -> bool {
        !begins_clause(*word) || follows_name(&parser.peek_token_ref().token)
    }

    fn is_select_item_alias(&self, explicit: bool, word: &K, _: &mut Parser) -> bool {
        explicit || !is_reserved(*word)
    }

    fn is_table_factor(&self, word: &K, _: &mut Parser) -> bool {
        !is_reserved(*word) || *word == K::TABLE
    }

    fn is_table_alias(&self, word: &K, parser: &mut Parser) -> bool {
        let is_join = keyword(&parser.peek_token_ref().token) == K::JOIN
            && matches!(&parser.get_current_token().token,
                Token::Word(word) if word.value.eq_ignore_ascii_case("positional"));
        !(is_reserved(*word) || begins_join(*word) || *word == K::TABLESAMPLE || is_join)
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        self.start(parser).transpose()
    }

    /// Between two operands, `@` is the product of matrices.
    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        _: u8,
    ) -> Option<Result<Expr, ParserError>> {
        parser.consume_token(&Token::AtSign).then(|| {
            let (left, right) = (Box::new(left.clone()), Box::new(parser.parse_subexpr(PRODUCT)?));
            Ok(Expr::BinaryOp { left, op: BinaryOperator::Custom("@".into()), right })
        })
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        use Token::*;
        let second = || keyword(&parser.peek_nth_token_ref(1).token);
        let precedence = match &parser.peek_token_ref().token {
            Word(word) => match word.keyword {
                K::OR => OR,
                K::AND => AND,
                K::IS | K::NOTNULL => IS,
                K::NOT if second() == K::NULL => IS,
                K::NOT | K::IN | K::BETWEEN | K::LIKE | K::ILIKE => MATCH,
                K::SIMILAR if second() == K::TO => MATCH,
                K::AT if second() == K::TIME => ZONE,
                K::COLLATE => ZONE,
                _ => 0,
            },
            Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq => COMPARISON,
            Plus | Minus => SUM,
            Mul | Div | DuckIntDiv | Mod | AtSign => PRODUCT,
            Caret => POWER,
            CustomBinaryOperator(op) if op == "**" => POWER,
            DoubleColon => CAST,
            StringConcat | Pipe | Ampersand | ShiftLeft | ShiftRight | CustomBinaryOperator(_) => {
                OTHER
            }
            Tilde | TildeAsterisk | ExclamationMarkTilde | ExclamationMarkTildeAsterisk => OTHER,
            DoubleTilde | ExclamationMarkDoubleTilde => OTHER,
            DoubleTildeAsterisk | ExclamationMarkDoubleTildeAsterisk => OTHER,
            Arrow | LongArrow | AtArrow | ArrowAt | Spaceship => OTHER,
            _ => 0,
        };
        Some(Ok(precedence))
    }

    fn prec_value(&self, precedence: Precedence) -> u8 {
        match precedence {
            Precedence::Or => OR,
            Precedence::And => AND,
            Precedence::UnaryNot => NOT,
            Precedence::Is => IS,
            Precedence::Eq => COMPARISON,
            Precedence::Between | Precedence::Like => MATCH,
            Precedence::PlusMinus => SUM,
            Precedence::MulDivModOp => PRODUCT,
            Precedence::AtTz => ZONE,
            Precedence::DoubleColon | Precedence::Period => CAST,
            _ => OTHER,
        }
    }
}
