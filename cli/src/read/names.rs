//! Finds a column by name: as written, or else ignoring case, padding, and what joins its words.

use super::Request;
use crate::error::{Problem, listed, quoted};

/// The position in `names` of each request's column.
pub fn positions(names: &[impl AsRef<str>], requests: &[Request]) -> Result<Vec<usize>, Problem> {
    let all = || listed(names.iter());
    let position = |request: &Request| {
        let Some(wanted) = request.column else {
            return Err(format!("name a column, as in FILE:COLUMN; it has {}", all()).into());
        };
        match matches(names, wanted).as_slice() {
            [position] => Ok(*position),
            [] => Err(format!("has no column {}; it has {}", quoted(wanted), all()).into()),
            several => {
                let several = listed(several.iter().map(|&position| &names[position]));
                Err(format!("column {} could be any of {several}", quoted(wanted)).into())
            }
        }
    };
    requests.iter().map(position).collect()
}

/// The positions of the names that match `wanted` best.
pub fn matches(names: &[impl AsRef<str>], wanted: &str) -> Vec<usize> {
    let matching = |test: &dyn Fn(&str) -> bool| -> Vec<usize> {
        (0..names.len()).filter(|&position| test(names[position].as_ref())).collect()
    };
    let exact = matching(&|name| name == wanted);
    if exact.is_empty() { matching(&|name| loosely(name).eq(loosely(wanted))) } else { exact }
}

fn loosely(name: &str) -> impl Iterator<Item = char> {
    let joins_words = |letter: char| letter == '-' || letter.is_whitespace();
    let letters = name.trim().chars().flat_map(char::to_lowercase);
    letters.map(move |letter| if joins_words(letter) { '_' } else { letter })
}
