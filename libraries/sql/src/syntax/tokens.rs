//! Cuts a script into statements of tokens, and respells what `sqlparser` would not take.

use std::ops::Range;

use spelter_table::{Error, Place, Result};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Location, Span, Token, TokenWithSpan, Tokenizer};

use super::MAX_BYTES;
use super::dialect::Spelter;
use super::inputs::with_marked_inputs;
use super::pivots::with_standard_pivots;
use super::text::{Mark, Spanned, Text};

pub(crate) struct Script {
    pub text: Text,
    pub statements: Vec<Tokens>,
    /// Whether the last statement has its semicolon.
    pub is_closed: bool,
    /// The highest number of a parameter. Each `?` has become the `$n` after the one before.
    pub positional: usize,
}

/// One statement, without its semicolon. It is not empty.
pub(crate) struct Tokens(pub(super) Vec<TokenWithSpan>);

impl Tokens {
    pub fn span(&self) -> Span {
        Span::new(self.0[0].span.start, self.0[self.0.len() - 1].span.end)
    }
}

impl Script {
    pub fn new(source: &str) -> Result<Script> {
        if source.len() > MAX_BYTES {
            return Err(Error::query(format!("the text is longer than {} MiB", MAX_BYTES >> 20)));
        }
        let mut tokens = tokenize(source)?;
        let text = mark(source, &mut tokens);
        let is_closed = tokens.last().is_none_or(|last| last.token == Token::SemiColon);
        let positional = number_parameters(&mut tokens, &text)?;
        let mut statements = Vec::new();
        let mut tokens = tokens.into_iter();
        while tokens.len() > 0 {
            let rest = tokens.as_slice();
            let length = rest.iter().take_while(|it| it.token != Token::SemiColon).count();
            if length > 0 {
                let statement = respelled(tokens.by_ref().take(length), &text);
                let statement = with_implied_selects(with_standard_pivots(statement));
                statements.push(Tokens(with_marked_inputs(statement)));
            }
            tokens.next();
        }
        Ok(Script { text, statements, is_closed, positional })
    }
}

/// Turns lines and columns that come in order into bytes.
struct Cursor<'a> {
    source: &'a str,
    byte: usize,
    location: Location,
}

impl Cursor<'_> {
    /// A byte-order mark is in no column.
    fn new(source: &str) -> Cursor<'_> {
        let byte = source.len() - source.trim_start_matches('\u{feff}').len();
        Cursor { source, byte, location: Location::new(1, 1) }
    }

    fn seek(&mut self, location: Location) -> u32 {
        let mut characters = self.source[self.byte..].chars();
        while self.location < location
            && let Some(character) = characters.next()
        {
            self.byte += character.len_utf8();
            self.location = match character {
                '\n' => Location::new(self.location.line + 1, 1),
                _ => Location::new(self.location.line, self.location.column + 1),
            };
        }
        self.byte as u32
    }
}

fn tokenize(source: &str) -> Result<Vec<TokenWithSpan>> {
    let mut cursor = Cursor::new(source);
    let mut tokens = Vec::with_capacity(source.len().min(4096) / 2);
    let dialect = Spelter::new(0);
    let mut tokenizer = Tokenizer::new(&dialect, &source[cursor.byte..]);
    if let Err(error) = tokenizer.tokenize_with_location_into_buf(&mut tokens) {
        let start = tokens.last().map_or(Location::new(1, 1), |last| last.span.end);
        let start = cursor.seek(start);
        let width = source[start as usize..].chars().next().map_or(0, char::len_utf8);
        let place = Place { text: source.into(), bytes: start..start + width as u32 };
        let mut message = error.message;
        message.get_mut(..1).map(str::make_ascii_lowercase);
        return Err(Error::query(format!("syntax error: {message}")).at(Some(&place)));
    }
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    if tokens.iter().any(|it| it.token == Token::AtQuestion) {
        tokens = with_products_parted(tokens);
    }
    Ok(tokens)
}

/// `@?` is one of PostgreSQL's operators on JSON, but here it is a product with a parameter.
fn with_products_parted(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let (mut parted, mut rest) = (Vec::new(), tokens.into_iter().peekable());
    while let Some(next) = rest.next() {
        if next.token != Token::AtQuestion {
            parted.push(next);
            continue;
        }
        let Span { start, mut end } = next.span;
        let (middle, mut name) = (Location::new(start.line, start.column + 1), "?".to_owned());
        let joins =
            |it: &TokenWithSpan| it.span.start == end && matches!(it.token, Token::Number(..));
        if let Some(number) = rest.next_if(joins) {
            (name, end) = (format!("?{}", number.token), number.span.end);
        }
        parted.push(TokenWithSpan::new(Token::AtSign, Span::new(start, middle)));
        parted.push(TokenWithSpan::new(Token::Placeholder(name), Span::new(middle, end)));
    }
    parted
}

/// Records where each token is, and leaves its number from 1 as its span.
fn mark(source: &str, tokens: &mut [TokenWithSpan]) -> Text {
    let mut cursor = Cursor::new(source);
    let mut marks: Vec<Mark> = Vec::with_capacity(tokens.len());
    let mut opener: Option<u32> = None;
    for (token, index) in tokens.iter_mut().zip(0..) {
        let bytes: Range<u32> = cursor.seek(token.span.start)..cursor.seek(token.span.end);
        let number = Location::new(1, u64::from(index) + 1);
        token.span = Span::new(number, number);
        if let (Token::RParen | Token::RBracket | Token::RBrace, Some(open)) =
            (&token.token, opener)
        {
            marks[open as usize].closer = index;
            opener = marks[open as usize].opener;
        }
        marks.push(Mark { bytes, opener, closer: index });
        match token.token {
            Token::LParen | Token::LBracket | Token::LBrace => opener = Some(index),
            Token::SemiColon => opener = None,
            _ => {}
        }
    }
    Text { source: source.into(), marks }
}

fn number_parameters(tokens: &mut [TokenWithSpan], text: &Text) -> Result<usize> {
    let mut highest = 0;
    for TokenWithSpan { token, span } in tokens {
        let Token::Placeholder(name) = token else { continue };
        if name == "?" {
            highest += 1;
            *name = format!("${highest}");
        } else if name[1..].starts_with(|first: char| first.is_numeric()) {
            let number = name[1..].parse::<u32>().ok().filter(|number| *number > 0);
            let wrong = || text.locate(Error::query("parameters are numbered from 1"), span);
            highest = highest.max(number.ok_or_else(wrong)? as usize);
        }
    }
    Ok(highest)
}

pub(super) fn keyword(token: &Token) -> Keyword {
    if let Token::Word(word) = token { word.keyword } else { Keyword::NoKeyword }
}

fn spelled(word: &str, span: Span) -> TokenWithSpan {
    TokenWithSpan::new(Token::make_keyword(word), span)
}

fn is_comparison(token: &Token) -> bool {
    use Token::{DoubleEq, Eq, Gt, GtEq, Lt, LtEq, Neq};
    matches!(token, Eq | DoubleEq | Neq | Lt | LtEq | Gt | GtEq)
}

fn respelled(
    tokens: impl ExactSizeIterator<Item = TokenWithSpan>,
    text: &Text,
) -> Vec<TokenWithSpan> {
    let mut done: Vec<TokenWithSpan> = Vec::with_capacity(tokens.len());
    let (mut tokens, mut doubled) = (tokens.peekable(), Vec::new());
    while let Some(TokenWithSpan { token, mut span }) = tokens.next() {
        let before = done.last().map_or(&Token::EOF, |it| &it.token);
        let after = tokens.peek().map_or(&Token::EOF, |it| &it.token);
        let is_pattern = matches!(after, Token::SingleQuotedString(_) | Token::Placeholder(_));
        let token = match token {
            Token::EscapedStringLiteral(string)
            | Token::UnicodeStringLiteral(string)
            | Token::NationalStringLiteral(string) => Token::SingleQuotedString(string),
            Token::DollarQuotedString(string) => Token::SingleQuotedString(string.value),
            Token::CaretAt => Token::CustomBinaryOperator("^@".into()),
            Token::Mul | Token::Lt
                if matches!(
                    (&token, after),
                    (Token::Mul, Token::Mul) | (Token::Lt, Token::Arrow)
                ) =>
            {
                span.end = tokens.next().map_or(span.end, |second| second.span.end);
                Token::CustomBinaryOperator(text.of(&span).into())
            }
            // Nothing is reserved after a dot. The others are only reserved in other dialects.
            Token::Word(mut word)
                if *before == Token::Period
                    || matches!(word.keyword, Keyword::MINUS | Keyword::GLOBAL)
                    || word.keyword == Keyword::TOP && !matches!(after, Token::Number(..)) =>
            {
                word.keyword = Keyword::NoKeyword;
                Token::Word(word)
            }
            // The parser has another dialect's ASOF, so its flag for GLOBAL joins stands for ours.
            Token::Word(word)
                if word.keyword == Keyword::ASOF
                    && matches!(keyword(after), Keyword::JOIN | Keyword::INNER | Keyword::LEFT) =>
            {
                Token::make_keyword("GLOBAL")
            }
            Token::Word(word) if word.keyword == Keyword::GLOB && is_pattern => {
                Token::CustomBinaryOperator("~~~".into())
            }
            Token::Word(word)
                if word.quote_style.is_none()
                    && word.value.eq_ignore_ascii_case("isnull")
                    && *after != Token::LParen
                    && keyword(before) != Keyword::AS =>
            {
                done.push(spelled("IS", span));
                Token::make_keyword("NULL")
            }
            Token::LParen
                if keyword(before) == Keyword::FILTER
                    && keyword(after) != Keyword::WHERE
                    && done.iter().nth_back(1).is_some_and(|it| it.token == Token::RParen) =>
            {
                done.push(TokenWithSpan::new(Token::LParen, span));
                Token::make_keyword("WHERE")
            }
            // The parser wants an expression within these, unless it sees `SELECT` or `WITH`.
            Token::LParen
                if matches!(keyword(before), Keyword::ANY | Keyword::ALL | Keyword::SOME)
                    && (*after == Token::LParen
                        || matches!(keyword(after), Keyword::VALUES | Keyword::FROM))
                    && done.iter().nth_back(1).is_some_and(|it| is_comparison(&it.token)) =>
            {
                doubled.extend(span.first(text).and_then(|opener| text.closer(opener)));
                done.push(TokenWithSpan::new(Token::LParen, span));
                Token::LParen
            }
            Token::RParen
                if doubled.pop_if(|closer| Some(*closer) == span.first(text)).is_some() =>
            {
                done.push(TokenWithSpan::new(Token::RParen, span));
                Token::RParen
            }
            token => token,
        };
        done.push(TokenWithSpan::new(token, span));
    }
    done
}

/// Puts `SELECT *` before the `FROM` of each query that has no `SELECT`.
fn with_implied_selects(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    /// What the query within one pair of parentheses has had so far.
    enum Seen {
        Nothing,
        From(usize),
        Enough,
    }
    use Keyword as K;
    let mut lone = Vec::new();
    let mut end = |seen: Option<Seen>| {
        if let Some(Seen::From(at)) = seen {
            lone.push(at);
        }
    };
    let (mut seen, mut outer) = (Seen::Nothing, Vec::new());
    let mut before = [K::NoKeyword; 2];
    for (at, TokenWithSpan { token, .. }) in tokens.iter().enumerate() {
        match (token, keyword(token)) {
            (Token::LParen, _) => {
                let calls = [K::EXTRACT, K::SUBSTRING, K::SUBSTR, K::TRIM, K::OVERLAY];
                let inner = if calls.contains(&before[1]) { Seen::Enough } else { Seen::Nothing };
                outer.push(std::mem::replace(&mut seen, inner));
            }
            (Token::RParen, _) => end(outer.pop().map(|outer| std::mem::replace(&mut seen, outer))),
            (_, K::UNION | K::EXCEPT | K::INTERSECT) if before[1] != K::AS => {
                end(Some(std::mem::replace(&mut seen, Seen::Nothing)));
            }
            (_, K::SELECT) => seen = Seen::Enough,
            (_, K::FROM) if matches!(before, [K::IS | K::NOT, K::DISTINCT]) => {}
            (_, K::FROM) if matches!(seen, Seen::Nothing) => seen = Seen::From(at),
            _ => {}
        }
        before = [before[1], keyword(token)];
    }
    end(Some(seen));
    if lone.is_empty() {
        return tokens;
    }
    lone.sort_unstable();
    let mut done = Vec::with_capacity(tokens.len() + 2 * lone.len());
    for (at, token) in tokens.into_iter().enumerate() {
        if lone.binary_search(&at).is_ok() {
            done.extend([
                spelled("SELECT", token.span),
                TokenWithSpan::new(Token::Mul, token.span),
            ]);
        }
        done.push(token);
    }
    done
}
