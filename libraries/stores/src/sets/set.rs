//! A set of rows with unique keys, which any process that has its address can read and write.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use rustc_hash::FxHashMap;
use spelter::Settings;
use spelter_table::{
    Error, Expr, Field, How, Keep, Result, Table, Value, any_horizontal, col, lit,
};

use super::Domain;
use super::record::{self, Manifest, Segment};
use super::segments::{self, DELETES};
use super::shelf::Kind;
use crate::parallel::cancelled;
use crate::problem::{listed, quoted};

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

/// The rows as a segment of these fields has them. Of those with one key, the last counts.
fn conformed(
    rows: &Table,
    fields: &[Field],
    keys: &[String],
    deletes: bool,
    settings: &Settings,
) -> Result<Table> {
    let given = rows.columns();
    if let Some(name) = given.iter().find(|name| fields.iter().all(|it| *it.name != ***name)) {
        let known = listed(fields.iter().map(|it| &it.name));
        return Err(Error::query(format!(
            "there is no column {} in the set; it has {known}",
            quoted(name)
        )));
    }
    let value = |Field { name, ty }: &Field| match given.contains(&&**name) {
        true => col(name.clone()).cast(ty.clone()),
        false => Expr::literal(Value::Null, ty.clone()).alias(name.clone()),
    };
    let key_columns = || keys.iter().map(|it| col(it.as_str()));
    rows.select(key_columns())?;
    let rows = rows.with_columns(fields.iter().map(value).chain([lit(deletes).alias(DELETES)]))?;
    let names = fields.iter().map(|it| col(it.name.clone())).chain([col(DELETES)]);
    let rows = rows.select(names)?.collect(settings)?;
    if rows.filter(any_horizontal(key_columns().map(|it| it.is_null())))?.height(settings)? > 0 {
        return Err(Error::data(format!(
            "a key cannot be null, but one in {} is",
            listed(keys.iter())
        )));
    }
    let distinct =
        rows.select(key_columns())?.unique(key_columns(), Keep::Any)?.height(settings)?;
    if distinct == rows.height(settings)? {
        Ok(rows)
    } else {
        rows.unique(key_columns(), Keep::Last)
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
        if terms.keys.is_empty() || rows.columns().contains(&DELETES) {
            return Err(Error::query(format!(
                "a set needs a key, and cannot have a column `{DELETES}`"
            )));
        }
        // No process watches lifetimes, so this is when those that have ended give back their room.
        _ = self.sets();
        let rows = conformed(rows, &rows.fields(), &terms.keys, false, settings)?;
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
        self.change(name, Some((&segment.id, &bytes)), |old| match old.replace(manifest.clone()) {
            Some(_) => Err(self.failure(Kind::Set, name, "exists already")),
            None => Ok(KeyValueSet::of(self.clone(), name, &manifest)),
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

    /// The same, with only the rows of these keys. A lone column may have any name.
    pub fn get(&self, keys: &Table) -> Result<Table> {
        let names = self.keys.iter().map(|it| col(it.as_str()));
        self.table()?.join(&self.as_keys(keys)?, How::Semi.on(names))
    }

    fn as_keys(&self, keys: &Table) -> Result<Table> {
        match (&keys.columns()[..], &self.keys[..]) {
            ([given], [own]) => keys.select([col(*given).alias(own.as_str())]),
            _ => keys.select(self.keys.iter().map(|it| col(it.as_str()))),
        }
    }

    /// Adds rows, in the place of any with their keys, and gives their number. A column that they
    /// lack is null.
    pub fn put(&self, rows: &Table, settings: &Settings) -> Result<u64> {
        let rows = conformed(rows, &self.snapshot()?.fields(), &self.keys, false, settings)?;
        Ok(self.add(&rows, None, settings)?.expect("any revision will do"))
    }

    /// Makes these its only rows.
    pub fn replace(&self, rows: &Table, settings: &Settings) -> Result<u64> {
        let rows = conformed(rows, &self.snapshot()?.fields(), &self.keys, false, settings)?;
        let (segment, bytes) = segments::encoded(&rows, settings)?;
        self.change(Some((&segment.id, &bytes)), |own| {
            (own.segments, own.revision) = (vec![segment.clone()], own.revision + 1);
            Ok(segment.rows)
        })
    }

    /// Removes the rows of these keys, if it has them.
    pub fn delete(&self, keys: &Table, settings: &Settings) -> Result<()> {
        let (fields, keys) = (self.snapshot()?.fields(), self.as_keys(keys)?);
        // A cast could round a key that it lacks to one that it has.
        let is_own = |key: &Field| fields.contains(key);
        let keys = if keys.fields().iter().all(is_own) {
            keys
        } else {
            self.as_keys(&self.get(&keys)?.select(self.keys.iter().map(|it| col(it.as_str())))?)?
        };
        self.add(&conformed(&keys, &fields, &self.keys, true, settings)?, None, settings).map(drop)
    }

    /// Removes the rows that pass a test at one moment, and gives their number.
    pub fn delete_where(&self, test: &Expr, settings: &Settings) -> Result<u64> {
        while !settings.cancel.is_cancelled() {
            let now = self.snapshot()?;
            let keys = now
                .table()?
                .filter(test.clone())?
                .select(self.keys.iter().map(|it| col(it.as_str())))?;
            let rows = conformed(&keys, &now.fields(), &self.keys, true, settings)?;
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
