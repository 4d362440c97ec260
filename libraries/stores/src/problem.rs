//! The wording of what is wrong with a file.

use std::fmt::Display;
use std::path::Path;

use spelter_table::Error;

/// What is wrong with a file or a value, in words that follow its name.
pub type Problem = Box<dyn std::error::Error + Send + Sync>;

/// The error for a problem, with the name of its file.
pub fn in_file(path: &Path, problem: impl Into<Problem>) -> Error {
    match problem.into().downcast::<Error>() {
        Ok(error) => Error::new(error.kind, format!("{}: {}", path.display(), error.message)),
        Err(problem) => Error::data(format!("{}: {problem}", path.display())),
    }
}

/// Someone else's text in backticks, short and on one line whatever it holds.
pub fn quoted(text: &str) -> String {
    const LONGEST: usize = 60;
    let mut shown = String::from("`");
    for (index, letter) in text.chars().enumerate() {
        match letter {
            _ if index == LONGEST => return shown + "...`",
            _ if letter.is_control() => shown.extend(letter.escape_default()),
            _ => shown.push(letter),
        }
    }
    shown + "`"
}

/// Quoted names with commas between.
pub fn listed<T: AsRef<str>>(names: impl ExactSizeIterator<Item = T>) -> String {
    const MOST: usize = 100;
    let count = names.len();
    let shown: Vec<String> = names.take(MOST).map(|name| quoted(name.as_ref())).collect();
    match count {
        0 => "none".to_owned(),
        1..=MOST => shown.join(", "),
        _ => format!("{} and {} more", shown.join(", "), count - MOST),
    }
}

/// "1 row", "2 rows".
pub fn counted(count: usize, noun: impl Display) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// For a decoder's own message, which may quote the file.
pub fn unreadable(format: impl Display, problem: impl Display) -> Problem {
    let reason = problem.to_string();
    format!("cannot be read as {format}: {}", reason.trim_end().replace(char::is_control, " "))
        .into()
}
