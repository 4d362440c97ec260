//! Respells DuckDB's `PIVOT t ON ..` and `UNPIVOT t ON ..` in the standard's form, which the parser has.
//!
//! - `PIVOT t ON x USING f GROUP BY k`: `SELECT * FROM t PIVOT (f FOR x IN (ANY) DEFAULT ON NULL ([k]))`.
//!   The keys go in that clause because the tree has no other place for them.
//! - `UNPIVOT t ON x INTO NAME n VALUE v`: `SELECT * FROM t UNPIVOT (v FOR n IN (x))`.

use sqlparser::keywords::Keyword as K;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::keyword;

/// So that the work stays linear. Any more are left for the parser to refuse.
const MOST_RESPELLED: usize = 64;

pub(super) fn with_standard_pivots(mut tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let starts = (0..tokens.len()).rev().filter(|at| is_start(&tokens, *at));
    for at in starts.take(MOST_RESPELLED).collect::<Vec<_>>() {
        if let Some((length, standard)) = respelled(&tokens[at..]) {
            tokens.splice(at..at + length, standard);
        }
    }
    tokens
}

fn is_start(tokens: &[TokenWithSpan], at: usize) -> bool {
    let [word, next] = [at, at + 1].map(|at| tokens.get(at).map_or(&Token::EOF, |it| &it.token));
    let before = at.checked_sub(1).map_or(&Token::LParen, |at| &tokens[at].token);
    let follows_table = *next == Token::LParen || matches!(keyword(next), K::INCLUDE | K::EXCLUDE);
    matches!(keyword(word), K::PIVOT | K::UNPIVOT)
        && (*before == Token::LParen || keyword(before) == K::AS || !follows_table)
}

/// The tokens before the first of these words or the end of the query, and the rest.
fn until<'a>(tokens: &'a [TokenWithSpan], words: &[K]) -> [&'a [TokenWithSpan]; 2] {
    let mut depth = 0;
    let end = tokens.iter().position(|TokenWithSpan { token, .. }| {
        depth += i32::from(*token == Token::LParen) - i32::from(*token == Token::RParen);
        let word = keyword(token);
        depth < 0 || depth == 0 && (words.contains(&word) || matches!(word, K::ORDER | K::LIMIT))
    });
    tokens.split_at(end.unwrap_or(tokens.len())).into()
}

/// How many of the tokens are replaced, and by what.
fn respelled(tokens: &[TokenWithSpan]) -> Option<(usize, Vec<TokenWithSpan>)> {
    let [table, mut rest] = until(&tokens[1..], &[K::ON]);
    // It starts with `word` and takes `skipped` tokens in all before its body.
    let mut clause = |word: K, skipped: usize, ends: &[K]| {
        let after = rest.get(skipped..).filter(|_| keyword(&rest[0].token) == word)?;
        let body;
        [body, rest] = until(after, ends);
        Some(body.to_vec())
    };
    let words = |text: &str| -> Vec<TokenWithSpan> {
        let token = |word| match word {
            "(" => Token::LParen,
            ")" => Token::RParen,
            "[" => Token::LBracket,
            "]" => Token::RBracket,
            "*" => Token::Mul,
            word => Token::make_keyword(word),
        };
        text.split(' ').map(|word| TokenWithSpan::new(token(word), tokens[0].span)).collect()
    };
    let on = clause(K::ON, 1, &[K::IN, K::USING, K::GROUP, K::INTO])?;
    let inner = if keyword(&tokens[0].token) == K::PIVOT {
        let values = clause(K::IN, 1, &[K::USING, K::GROUP]).unwrap_or_else(|| words("( ANY )"));
        let using = clause(K::USING, 1, &[K::GROUP]).unwrap_or_else(|| words("count ( * )"));
        let keys = clause(K::GROUP, 2, &[]);
        let keys = keys.map(|keys| [words("DEFAULT ON NULL ( ["), keys, words("] )")].concat());
        [using, words("FOR ("), on, words(") IN"), values, keys.unwrap_or_default()]
    } else {
        let name = clause(K::INTO, 2, &[K::VALUE, K::VALUES]).unwrap_or_else(|| words("name"));
        let value = clause(K::VALUE, 1, &[]).or_else(|| clause(K::VALUES, 1, &[]));
        let value = value.unwrap_or_else(|| words("value"));
        [value, words("FOR"), name, words("IN ("), on, words(")")]
    };
    let start = [words("SELECT * FROM"), table.to_vec(), tokens[..1].to_vec(), words("(")];
    Some((tokens.len() - rest.len(), [start.concat(), inner.concat(), words(")")].concat()))
}
