//! What can go wrong, whose fault it is, and the exit code that says so.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// What is wrong with a file or a value, in words that follow its name.
pub type Problem = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] spelter::Error),
    #[error("{}: {problem}", path.display())]
    File { path: PathBuf, problem: Problem },
    #[error("{0}")]
    Argument(String),
    #[error("cannot print the result: {0}")]
    Stdout(io::Error),
}

impl Error {
    pub fn file(path: &Path, problem: impl Into<Problem>) -> Error {
        Error::File { path: path.to_owned(), problem: problem.into() }
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Error::Engine(error) if error.is_fault() => 1,
            _ => 2,
        }
    }

    pub fn report(&self) {
        match self {
            Error::Engine(whole_message) => crate::tell(whole_message),
            _ => crate::tell(format_args!("error: {self}")),
        }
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
