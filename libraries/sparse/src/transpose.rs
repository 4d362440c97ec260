//! Transposes, and how they are kept. Entries are in row order already, so dealing them to their
//! columns sorts them. Each thread counts and deals a share, and the result is the same for any.

use std::sync::{Arc, Weak};

use spelter::{Scalar, Settings};
use spelter_table::series::{Room, Series};
use spelter_table::storage::Job;

use crate::arrange::has_same_bytes;
use crate::compressed::Derived;
use crate::{Compressed, Pattern, Result, Values};

/// A matrix holds its transpose, which points back weakly, so that no chain of them grows.
struct Transposed(Compressed);
struct TransposedFrom(Weak<Pattern>, Values, Weak<Derived>);
struct TransposedPattern(Arc<Pattern>);
struct TransposedFromPattern(Weak<Pattern>);

impl Compressed {
    /// Its rows are sorted. It is made once, and kept as long as this matrix or a clone of it.
    /// A symmetric matrix is its own, and so shares its layouts.
    pub fn transposed(&self, settings: &Settings) -> Result<Compressed> {
        if let Some(TransposedFrom(pattern, values, derived)) = self.derived.get().as_deref()
            && let (Some(pattern), Some(derived)) = (pattern.upgrade(), derived.upgrade())
        {
            let mut source = Compressed::new(pattern, values.clone());
            source.derived = derived;
            return Ok(source);
        } else if let Some(kept) = self.derived.get::<Transposed>() {
            return Ok(kept.0.clone());
        }
        let made = self.new_transposed(settings)?;
        let has_same_values = || match (self.values(), made.values()) {
            (Values::Stored(own), Values::Stored(new)) => has_same_bytes(own, new),
            (own, _) => matches!(own, Values::Same(_)),
        };
        let is_symmetric = Arc::ptr_eq(self.pattern(), made.pattern()) && has_same_values();
        let made = match is_symmetric {
            true => self.clone(),
            false => self.derived.get_or_make(|| Ok(Transposed(made)))?.0.clone(),
        };
        if self.pattern().is_sorted() {
            let (pattern, derived) =
                (Arc::downgrade(self.pattern()), Arc::downgrade(&self.derived));
            made.derived
                .get_or_make(|| Ok(TransposedFrom(pattern, self.values().clone(), derived)))?;
        }
        Ok(made)
    }

    fn new_transposed(&self, settings: &Settings) -> Result<Compressed> {
        let pattern = self.pattern();
        let source = pattern.derived.get::<TransposedFromPattern>().and_then(|it| it.0.upgrade());
        let known = source.or_else(|| Some(pattern.derived.get::<TransposedPattern>()?.0.clone()));
        if let (Some(known), Values::Same(_)) = (&known, self.values()) {
            return Ok(Compressed::new(known.clone(), self.values().clone()));
        }
        let made = self.dealt_by_column(settings)?;
        let shared = match known {
            Some(known) => known,
            None if pattern.is_sorted() && pattern.is_same(made.pattern()) => pattern.clone(),
            None => {
                let own = || Ok(TransposedPattern(made.pattern().clone()));
                pattern.derived.get_or_make(own)?.0.clone()
            }
        };
        if pattern.is_sorted() {
            shared.derived.get_or_make(|| Ok(TransposedFromPattern(Arc::downgrade(pattern))))?;
        }
        Ok(Compressed::new(shared, made.values().clone()))
    }

    fn dealt_by_column(&self, settings: &Settings) -> Result<Compressed> {
        let (pattern, job) = (self.pattern(), Job::new(settings));
        let (count, width, own) = (pattern.entries(), pattern.columns(), pattern.start_slice());
        // Each share has a cursor for every column, which its entries have to repay.
        let shares = job.threads(count).min(count / (2 * width + 1)).max(1);
        let cut = |share: usize| own.partition_point(|&it| (it as usize) < count * share / shares);
        let (mut alone, cursors) =
            (settings.clone(), Room::new(Scalar::I64, shares * width, &job)?);
        alone.threads = 1;
        let each_share = |text: &str, more: &[(&'static str, Series)]| {
            let run = |share: usize| {
                let (first, last) = (cut(share), cut(share + 1));
                let code = code!(text.to_string(), first, last, base = share * width, width);
                // SAFETY: a share reads its own rows, and uses its own cursors, on one thread.
                let code = unsafe {
                    code.with("cursors", &cursors.in_place())
                        .with("starts", &pattern.starts().trusted())
                        .with("columns", &pattern.indices().trusted())
                };
                more.iter()
                    .fold(code, |code, (name, it)| code.with(*name, it))
                    .vector(&alone)
                    .map(drop)
            };
            job.map(count, (0..shares).collect(), run)?.into_iter().collect::<Result<()>>()
        };
        each_share(COUNT, &[])?;
        // SAFETY: the cursors that it reads are there, and nothing writes them meanwhile.
        let counts = unsafe { cursors.trusted() };
        let text = "sum(map(rangeiter(0L, shares, 1L), |s| lookup(counts, s * width + i)))";
        let starts = series!(text, shares, width, counts).totals(Scalar::I64, width, settings)?;
        // SAFETY: it updates each cursor once.
        code!(FIRST_PLACES, shares, width, starts, cursors = unsafe { cursors.in_place() })
            .vector(&alone)?;

        let is_same = matches!(self.values(), Values::Same(_));
        let rows = Room::new(Scalar::I32, count, &job)?;
        let values = Room::new(self.scalar(), if is_same { 0 } else { count }, &job)?;
        let moved = if is_same { "b.$2" } else { "merge(b.$2, {at.$1, value(p)})" };
        let text = format!(
            "let builders = {{vecmerger[i64, last](cursors), vecmerger[i32, last](rows), vecmerger[{}, last](values)}};
            let ended = @(threads: 1, lanes: 1) for(rangeiter(first, last, 1L), builders, |b, n, r|
                for(rangeiter(lookup(starts, r), lookup(starts, r + 1L), 1L), b, |b, k, p|
                    let cursor = base + i64(lookup(columns, p)); let at = peek_at(b.$0, cursor);
                    {{merge(at.$0, {{cursor, at.$1 + 1L}}), merge(b.$1, {{at.$1, i32(r)}}), {moved}}}));
            len(result(ended.$0)) + len(result(ended.$1)) + len(result(ended.$2))",
            self.scalar()
        );
        // SAFETY: the cursors were counted from the same entries, so each place is written once. A
        // column gets each of its rows once, in order.
        unsafe {
            let value = self.values().trusted_at();
            each_share(
                &text,
                &[("rows", rows.in_place()), ("values", values.in_place()), ("value", value)],
            )?;
            let values =
                if is_same { self.values().clone() } else { Values::Stored(values.finish()) };
            Ok(Compressed::new(Pattern::new(pattern.rows(), starts, rows.finish(), true), values))
        }
    }
}

const COUNT: &str = "
    let zeroed = @(threads: 1) for(rangeiter(base, base + width, 1L), vecmerger[i64, last](cursors), |b, n, at|
        merge(b, {at, 0L}));
    len(result(for(rangeiter(lookup(starts, first), lookup(starts, last), 1L), zeroed, |b, n, p|
        let cursor = base + i64(lookup(columns, p)); let so_far = peek_at(b, cursor);
        merge(so_far.$0, {cursor, so_far.$1 + 1L}))))";

/// Each share's count for a column becomes the place of its first entry there.
const FIRST_PLACES: &str =
    "len(result(for(rangeiter(0L, width, 1L), vecmerger[i64, last](cursors), |b, n, c|
    iterate({b, 0L, starts(c)}, |s| let cursor = s.$1 * width + c; let own = peek_at(s.$0, cursor);
        {{merge(own.$0, {cursor, s.$2}), s.$1 + 1L, s.$2 + own.$1}, s.$1 + 1L < shares}).$0)))";
