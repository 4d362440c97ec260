//! A session's tables and views, by names whose case does not matter.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::stored::Stored;

#[derive(Clone, Default)]
pub(crate) struct Catalog(BTreeMap<String, (String, Relation)>);

#[derive(Clone)]
pub(crate) enum Relation {
    Table(Stored),
    /// It is bound at each use, so it sees the tables and files as they are then.
    View {
        query: Arc<str>,
        columns: Vec<String>,
    },
}

impl Relation {
    pub fn is_view(&self) -> bool {
        matches!(self, Relation::View { .. })
    }
}

impl Catalog {
    pub fn get(&self, name: &str) -> Option<&Relation> {
        Some(&self.0.get(&name.to_ascii_lowercase())?.1)
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Relation> {
        Some(&mut self.0.get_mut(&name.to_ascii_lowercase())?.1)
    }

    pub fn insert(&mut self, name: &str, relation: Relation) {
        self.0.insert(name.to_ascii_lowercase(), (name.into(), relation));
    }

    pub fn remove(&mut self, name: &str) -> bool {
        self.0.remove(&name.to_ascii_lowercase()).is_some()
    }

    /// In order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.values().map(|(name, _)| name.as_str())
    }
}
