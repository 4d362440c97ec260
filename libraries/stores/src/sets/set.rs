//! A set of rows with unique keys, which any process that has its address can read and write.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use spelter::Settings;
use spelter_table::{Error, Expr, Field, How, Result, Table, col};

use super::Domain;
use super::record::{self, Manifest, Segment};
use super::segments::{self, DELETES, Purpose, columns, conformed};
use super::shelf::Kind;
use crate::parallel::cancelled;
use crate::problem::quoted;

/// What is chosen when a set is created.
#[derive(Clone, Debug)]
pub struct Terms {
    /// The columns that make up the key. The others are the value.
    pub keys: Vec<String>,
    /// With none, it lasts until it is dropped.
    pub lifetime: Option<Duration>,
}

#[derive(Clone)]
pub struct KeyValueSet {
    pub(super) domain: Domain,
    name: String,
    id: String,
    owner: String,
    keys: Vec<String>,
    /// Those that the last read had, by their ids.
    segments: Arc<Mutex<FxHashMap<String, Table>>>,
}

/// A set at one moment.
struct Snapshot {
    manifest: Manifest,
    segments: Vec<Table>,
}

impl Snapshot {
    fn fields(&self) -> Vec<Field> {
        self.segments[0].fields().into_iter().filter(|it| &*it.name != DELETES).collect()
    }

    fn table(&self) -> Result<Table> {
        let all = segments::merged(&self.segments, &self.manifest.keys)?;
        let kept = if self.segments.len() > 1 { all.filter(!col(DELETES))? } else { all };
        kept.drop([DELETES])
    }
}

impl Domain {
    /// A new set with these columns and rows, which this user owns.
    pub fn create(
        &self,
        name: &str,
        rows: &Table,
        terms: &Terms,
        settings: &Settings,
    ) -> Result<KeyValueSet> {
        self.create_over(None, name, rows, terms, settings)
    }

    /// It takes the place of `old`, if that is given and is this user's.
    pub(super) fn create_over(
        &self,
        old: Option<&KeyValueSet>,
        name: &str,
        rows: &Table,
        terms: &Terms,
        settings: &Settings,
    ) -> Result<KeyValueSet> {
        if terms.keys.is_empty() || rows.columns().contains(&DELETES) {
            return Err(Error::query(format!(
                "a set needs a key, and cannot have a column `{DELETES}`"
            )));
        }
        old.map_or(Ok(()), KeyValueSet::expect_owner)?;
        // No process watches lifetimes, so this is when those that have ended give back their room.
        _ = self.sets();
        let rows = conformed(rows, &rows.fields(), &terms.keys, Purpose::Whole, settings)?;
        let (segment, bytes) = segments::encoded(&rows, settings)?;
        let manifest = Manifest {
            id: record::new_id(),
            owner: self.user.clone(),
            ends: terms.lifetime.map(record::after),
            keys: terms.keys.clone(),
            revision: 0,
            segments: vec![segment.clone()],
            calls: Default::default(),
        };
        self.change(name, Some((&segment.id, &bytes)), |own| match own.replace(manifest.clone()) {
            Some(it) if old.is_none_or(|old| old.id != it.id) => {
                Err(self.failure(Kind::Set, name, "exists already"))
            }
            _ => Ok(KeyValueSet::of(self.clone(), name, &manifest)),
        })
    }
}

impl KeyValueSet {
    pub(super) fn of(domain: Domain, name: &str, manifest: &Manifest) -> KeyValueSet {
        let Manifest { id, owner, keys, .. } = manifest.clone();
        KeyValueSet { domain, name: name.into(), id, owner, keys, segments: Arc::default() }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// What another process opens it by, and SQL names it by. It has no password.
    pub fn address(&self) -> String {
        format!("{}#{}", self.domain.url(), self.name)
    }

    pub fn owner(&self) -> &str {
        &self.owner
    }

    pub fn keys(&self) -> &[String] {
        &self.keys
    }

    /// How many writes it has had.
    pub fn revision(&self) -> Result<u64> {
        Ok(self.manifest()?.revision)
    }

    /// When its lifetime ends.
    pub fn ends(&self) -> Result<Option<SystemTime>> {
        Ok(self.manifest()?.ends.map(record::moment))
    }

    fn gone(&self) -> Error {
        self.domain.failure(Kind::Set, &self.name, "has been dropped, or its lifetime has ended")
    }

    pub(super) fn if_present(&self) -> Result<Option<Manifest>> {
        Ok(self.domain.read::<Manifest>(&self.name)?.map(|it| it.0).filter(|it| it.id == self.id))
    }

    fn manifest(&self) -> Result<Manifest> {
        self.if_present()?.ok_or_else(|| self.gone())
    }

    pub(super) fn change<T>(
        &self,
        added: Option<(&str, &[u8])>,
        mut edit: impl FnMut(&mut Manifest) -> Result<T>,
    ) -> Result<T> {
        self.domain.change(&self.name, added, |own: &mut Option<Manifest>| {
            edit(own.as_mut().filter(|it| it.id == self.id).ok_or_else(|| self.gone())?)
        })
    }

    fn segment(&self, segment: &Segment) -> Result<Option<Table>> {
        let known = || self.segments.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(table) = known().get(&segment.id) {
            return Ok(Some(table.clone()));
        }
        let damaged = |why: Error| {
            self.domain.failure(Kind::Set, &self.name, format!("is damaged: {}", why.message))
        };
        let bytes = self.domain.shelf.segment((Kind::Set, &self.name), &segment.id)?;
        let table = bytes.map(|it| segments::decoded(segment, it)).transpose().map_err(damaged)?;
        Ok(table.inspect(|it| _ = known().insert(segment.id.clone(), it.clone())))
    }

    /// A writer may merge segments meanwhile, and then it starts again with those that it has.
    fn snapshot(&self) -> Result<Snapshot> {
        let mut manifest = self.manifest()?;
        loop {
            let ids = |id: &String, _: &mut Table| manifest.segments.iter().any(|it| it.id == *id);
            self.segments.lock().unwrap_or_else(PoisonError::into_inner).retain(ids);
            let all = manifest.segments.iter().map(|it| self.segment(it));
            match all.collect::<Result<Option<Vec<_>>>>()? {
                Some(segments) if !segments.is_empty() => {
                    return Ok(Snapshot { manifest, segments });
                }
                _ if std::mem::replace(&mut manifest, self.manifest()?).segments
                    != manifest.segments => {}
                _ => {
                    return Err(self.domain.failure(
                        Kind::Set,
                        &self.name,
                        "is damaged: a segment is missing",
                    ));
                }
            }
        }
    }

    /// A lazy table of its rows as they are now, in no fixed order. No later write changes that.
    pub fn table(&self) -> Result<Table> {
        self.snapshot()?.table()
    }

    /// The same, with only the rows of these keys. A lone column may have any name but a value's.
    pub fn get(&self, keys: &Table) -> Result<Table> {
        let names = columns(&self.keys);
        self.table()?.join(&self.as_keys(keys)?, How::Semi.on(names))
    }

    fn as_keys(&self, keys: &Table) -> Result<Table> {
        let is_value =
            |name| self.table().map(|own| own.columns().contains(name) && *name != self.keys[0]);
        match (&keys.columns()[..], &self.keys[..]) {
            ([given], [own]) if !is_value(given)? => keys.select([col(*given).alias(own.as_str())]),
            _ => keys.select(columns(&self.keys)),
        }
    }

    /// Adds rows, in the place of any with their keys, and gives their number. A column that they
    /// lack is null.
    pub fn put(&self, rows: &Table, settings: &Settings) -> Result<u64> {
        let rows =
            conformed(rows, &self.snapshot()?.fields(), &self.keys, Purpose::Puts, settings)?;
        Ok(self.add(&rows, None, settings)?.expect("any revision will do"))
    }

    /// Makes these its only rows.
    pub fn replace(&self, rows: &Table, settings: &Settings) -> Result<u64> {
        let rows =
            conformed(rows, &self.snapshot()?.fields(), &self.keys, Purpose::Whole, settings)?;
        let (segment, bytes) = segments::encoded(&rows, settings)?;
        self.change(Some((&segment.id, &bytes)), |own| {
            (own.segments, own.revision) = (vec![segment.clone()], own.revision + 1);
            Ok(segment.rows)
        })
    }

    /// Removes the rows of these keys, if it has them.
    pub fn delete(&self, keys: &Table, settings: &Settings) -> Result<()> {
        let (fields, mut keys) = (self.snapshot()?.fields(), self.as_keys(keys)?);
        // A key of another type may be one that it could not hold.
        if keys.fields().iter().any(|key| !fields.contains(key)) {
            keys = self.get(&keys)?.select(columns(&self.keys))?;
        }
        self.add(
            &conformed(&keys, &fields, &self.keys, Purpose::Deletes, settings)?,
            None,
            settings,
        )
        .map(drop)
    }

    /// Removes the rows that pass a test at one moment, and gives their number.
    pub fn delete_where(&self, test: &Expr, settings: &Settings) -> Result<u64> {
        while !settings.cancel.is_cancelled() {
            let now = self.snapshot()?;
            let keys = now.table()?.filter(test.clone())?.select(columns(&self.keys))?;
            let rows = conformed(&keys, &now.fields(), &self.keys, Purpose::Deletes, settings)?;
            if let Some(count) = self.add(&rows, Some(now.manifest.revision), settings)? {
                return Ok(count);
            }
        }
        Err(cancelled())
    }

    /// Does nothing unless it is still at the revision, if one is given.
    fn add(&self, rows: &Table, revision: Option<u64>, settings: &Settings) -> Result<Option<u64>> {
        let (segment, bytes) = segments::encoded(rows, settings)?;
        let is_added = self.change(Some((&segment.id, &bytes)), |own| {
            let is_current = revision.is_none_or(|it| it == own.revision);
            if is_current && segment.rows > 0 {
                own.segments.push(segment.clone());
                own.revision += 1;
            }
            Ok(is_current)
        })?;
        // The write stands whatever comes of this, and the next will try again.
        _ = self.merge_if_due(settings);
        Ok(is_added.then_some(segment.rows))
    }

    fn merge_if_due(&self, settings: &Settings) -> Result<()> {
        let Snapshot { manifest, segments } = self.snapshot()?;
        let Some(first) = segments::first_due(&manifest.segments) else { return Ok(()) };
        let (old, all) =
            (&manifest.segments[first..], segments::merged(&segments[first..], &self.keys)?);
        let all = if first == 0 { all.filter(!col(DELETES))? } else { all };
        let (segment, bytes) = segments::encoded(&all, settings)?;
        self.change(Some((&segment.id, &bytes)), |own| {
            if let Some(at) = own.segments.windows(old.len()).position(|it| it == old) {
                own.segments.splice(at..at + old.len(), [segment.clone()]);
            }
            Ok(())
        })
    }

    fn expect_owner(&self) -> Result<()> {
        let (owner, user) = (quoted(&self.owner), quoted(&self.domain.user));
        let why = || {
            self.domain.failure(Kind::Set, &self.name, format!("belongs to {owner}, not to {user}"))
        };
        (self.owner == self.domain.user).then_some(()).ok_or_else(why)
    }

    /// Its owner gives it another lifetime, from now.
    pub fn renew(&self, lifetime: Option<Duration>) -> Result<()> {
        self.expect_owner()?;
        self.change(None, |own| {
            own.ends = lifetime.map(record::after);
            Ok(())
        })
    }

    /// Its owner removes it, which terminates the calls on it. Tables that were made of it stay.
    pub fn destroy(&self) -> Result<()> {
        self.expect_owner()?;
        self.domain.change(&self.name, None, |own: &mut Option<Manifest>| {
            own.take_if(|it| it.id == self.id);
            Ok(())
        })
    }
}
