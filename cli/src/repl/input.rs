//! Whole entries, from a line editor with history or from a pipe.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::{env, fs};

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Config, Editor, Helper, completion, highlight, hint};

use super::session::goes_on;
use crate::error::{Error, Problem};
use crate::tell;

const HISTORY_ENTRIES: usize = 1000;

pub enum Input {
    Terminal { editor: Box<Editor<Lines, FileHistory>>, history: Option<PathBuf> },
    Pipe,
}

impl Input {
    pub fn open() -> Result<Input, Error> {
        if !io::stdin().is_terminal() {
            return Ok(Input::Pipe);
        }
        let config = Config::builder().max_history_size(HISTORY_ENTRIES).map_err(unreadable)?;
        let config = config.behavior(rustyline::Behavior::PreferTerm).build();
        let history = FileHistory::with_config(&config);
        let mut editor = Editor::with_history(config, history).map_err(unreadable)?;
        editor.set_helper(Some(Lines));
        let history = history_file();
        if let Some(path) = &history {
            // There is none the first time.
            _ = editor.load_history(path);
        }
        Ok(Input::Terminal { editor: Box::new(editor), history })
    }

    /// `None` at the end of the input.
    pub fn entry(&mut self) -> Result<Option<String>, Error> {
        let Input::Terminal { editor, history } = self else { return piped_entry() };
        let entry = match editor.readline("> ") {
            Ok(entry) => entry,
            Err(ReadlineError::Interrupted) => return Ok(Some(String::new())),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(unreadable(error)),
        };
        let kept = spelter_table::without_passwords(entry.trim_end());
        let is_new = editor.add_history_entry(kept).map_err(unreadable)?;
        // It is saved at once, as the run may be the last thing that this process does.
        let mut save = |path: &PathBuf| {
            path.parent().map(fs::create_dir_all).transpose()?;
            editor.append_history(path)
        };
        if is_new
            && let Some(path) = history
            && let Err(why) = save(path)
        {
            tell(format_args!("warning: cannot keep history in {}: {why}", path.display()));
            *history = None;
        }
        Ok(Some(entry))
    }
}

fn piped_entry() -> Result<Option<String>, Error> {
    let mut entry = String::new();
    while io::stdin().read_line(&mut entry).map_err(unreadable)? > 0 && goes_on(&entry) {}
    Ok(Some(entry).filter(|entry| !entry.is_empty()))
}

fn unreadable(problem: impl Into<Problem>) -> Error {
    Error::Argument(format!("cannot read the input: {}", problem.into()))
}

fn history_file() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    Some(chosen.or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("spelter/history"))
}

/// Makes Enter start a new line while the entry goes on. An empty line ends it regardless.
pub struct Lines;

impl Validator for Lines {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match context.input() {
            entry if goes_on(entry) && !entry.ends_with('\n') => ValidationResult::Incomplete,
            _ => ValidationResult::Valid(None),
        })
    }
}

impl Helper for Lines {}

impl highlight::Highlighter for Lines {}

impl hint::Hinter for Lines {
    type Hint = String;
}

impl completion::Completer for Lines {
    type Candidate = String;
}
