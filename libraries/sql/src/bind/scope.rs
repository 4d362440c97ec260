//! The columns of a `FROM` clause, by the names that a query may use for them.

use std::hash::Hasher;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHasher};
use spelter_table::term::{Column, Term};
use spelter_table::{Error, Result};

#[derive(Clone, Default)]
pub(super) struct Scope {
    entries: Vec<Entry>,
    /// The last entry of each hash of a name.
    last: FxHashMap<u64, usize>,
}

#[derive(Clone)]
pub(super) struct Entry {
    pub table: Option<Arc<str>>,
    pub name: Arc<str>,
    /// What `table.name` means.
    pub term: Term,
    /// What `name` means. Of the two columns that `USING` pairs, only the left has this.
    pub bare: Option<Term>,
    /// It is another name for a column, which `*` leaves out.
    pub is_synonym: bool,
    /// The entry before it with the same hash.
    previous: Option<usize>,
}

fn hash(name: &str) -> u64 {
    let mut hasher = FxHasher::default();
    name.bytes().for_each(|byte| hasher.write_u8(byte.to_ascii_lowercase()));
    hasher.finish()
}

impl Entry {
    pub fn is_of(&self, table: &str) -> bool {
        self.table.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(table))
    }

    fn full_name(&self) -> String {
        self.table.as_ref().map_or(self.name.to_string(), |table| format!("{table}.{}", self.name))
    }
}

impl Scope {
    /// A name that repeats gets a number: `a`, `a_1`.
    pub fn new(table: Option<&str>, columns: impl IntoIterator<Item = (Arc<str>, Term)>) -> Scope {
        let (table, columns) = (table.map(Arc::from), columns.into_iter());
        let mut scope = Scope::default();
        scope.entries.reserve(columns.size_hint().0);
        scope.last.reserve(columns.size_hint().0);
        let mut repeats: FxHashMap<Arc<str>, usize> = FxHashMap::default();
        for (given, term) in columns {
            let mut name = given.clone();
            while scope.named(&name).any(|index| scope.entries[index].name == name) {
                let count = repeats.entry(given.clone()).and_modify(|it| *it += 1).or_insert(1);
                name = format!("{given}_{count}").into();
            }
            let (table, bare) = (table.clone(), Some(term.clone()));
            scope.push(Entry { table, name, term, bare, is_synonym: false, previous: None });
        }
        scope
    }

    pub fn of_columns(table: Option<&str>, columns: &[Column]) -> Scope {
        Scope::new(table, columns.iter().map(|column| (column.name.clone(), column.term())))
    }

    pub fn push(&mut self, entry: Entry) {
        let previous = self.last.insert(hash(&entry.name), self.entries.len());
        self.entries.push(Entry { previous, ..entry });
    }

    pub fn append(&mut self, other: Scope) {
        if self.entries.is_empty() {
            *self = other;
        } else {
            other.entries.into_iter().for_each(|entry| self.push(entry));
        }
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn set_bare(&mut self, index: usize, bare: Option<Term>) {
        self.entries[index].bare = bare;
    }

    /// The names and terms that `*` stands for.
    pub fn starred(&self) -> impl Iterator<Item = (&Entry, &Term)> {
        let entries = self.entries.iter().filter(|entry| !entry.is_synonym);
        entries.filter_map(|entry| Some((entry, entry.bare.as_ref()?)))
    }

    /// From last to first.
    fn named(&self, name: &str) -> impl Iterator<Item = usize> {
        let last = self.last.get(&hash(name)).copied();
        std::iter::successors(last, |index| self.entries[*index].previous)
            .filter(move |index| self.entries[*index].name.eq_ignore_ascii_case(name))
    }

    /// Among columns of one table that differ only in case, the exact spelling decides.
    pub fn find(&self, table: Option<&str>, name: &str) -> Result<Option<usize>> {
        let fits = |index: &usize| {
            let entry = &self.entries[*index];
            table.map_or(entry.bare.is_some(), |table| entry.is_of(table))
        };
        let mut found = self.named(name).filter(fits);
        let (last, Some(before)) = (found.next(), found.next()) else {
            return Ok(self.named(name).find(fits));
        };
        let all: Vec<usize> = last.into_iter().chain([before]).chain(found).collect();
        let entry = |index: &usize| &self.entries[*index];
        let mut exact = all.iter().filter(|index| *entry(index).name == *name);
        if all.iter().all(|index| entry(index).table == entry(&before).table)
            && let (Some(index), None) = (exact.next(), exact.next())
        {
            return Ok(Some(*index));
        }
        let mut firsts = all.iter().rev().map(|index| entry(index).full_name());
        let [first, second] = [(); 2].map(|()| firsts.next().unwrap_or_default());
        Err(Error::query(match first == second {
            true => format!("`{first}` is ambiguous: give each table its own alias"),
            false => format!("`{name}` is ambiguous: it could be `{first}` or `{second}`"),
        }))
    }
}
