//! What another process needs to open the same files as the same table, and to read its share.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use spelter::Settings;
use spelter_table::source::Source;
use spelter_table::{Error, Result, Value};

use crate::Format;
use crate::input::Input;
use crate::problem::in_file;

/// An executor runs many tasks on the same files.
const MOST_KEPT: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub struct Recipe {
    pub name: String,
    pub format: Format,
    /// As the user gave them, since columns are made of that.
    pub paths: Vec<PathBuf>,
    pub options: Vec<(String, Value)>,
}

#[derive(Serialize, Deserialize)]
struct Address {
    recipe: Recipe,
    /// Each file's whole path, its length and when it was last changed.
    files: Vec<(PathBuf, u64, (i64, i64))>,
}

fn described(input: &Input) -> Result<(PathBuf, u64, (i64, i64))> {
    let path = std::path::absolute(&input.path).map_err(|why| in_file(&input.path, why))?;
    let now = Input::new(&path).map_err(|why| in_file(&path, why))?;
    Ok((path, now.len(), now.modified()))
}

impl Recipe {
    pub fn address<'a>(&self, inputs: impl Iterator<Item = &'a Input>) -> Result<String> {
        let checked = |it: &Input| {
            it.open().map_err(|why| in_file(&it.path, why)).and_then(|_| described(it))
        };
        let address =
            Address { recipe: self.clone(), files: inputs.map(checked).collect::<Result<_>>()? };
        serde_json::to_string(&address).map_err(|why| Error::data(format!("{}: {why}", self.name)))
    }
}

/// The source that has this [address](Source::address). It is an error if a file is not as it was.
pub fn reopen(address: &str, settings: &Settings) -> Result<Arc<dyn Source>> {
    static KEPT: Mutex<Vec<(String, Arc<dyn Source>)>> = Mutex::new(Vec::new());
    let kept = || KEPT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, source)) = kept().iter().find(|it| it.0 == address) {
        return Ok(source.clone());
    }
    let Address { recipe, files } =
        serde_json::from_str(address).map_err(|why| Error::data(why.to_string()))?;
    let paths: Vec<PathBuf> = files.iter().map(|it| it.0.clone()).collect();
    let source = crate::open_files(recipe, &paths, settings)?;
    for file in &files {
        if described(&Input::new(&file.0).map_err(|why| in_file(&file.0, why))?)? != *file {
            return Err(in_file(&file.0, "is not the file that the query was planned on"));
        }
    }
    let mut all = kept();
    all.insert(0, (address.to_owned(), source.clone()));
    all.truncate(MOST_KEPT);
    Ok(source)
}
