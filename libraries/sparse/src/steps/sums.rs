//! Which kernel a product goes to, and reductions. The choice follows from the data alone.

use spelter::{Literal, MergeOp, Scalar, Settings};
use spelter_table::series::{Room, Series};
use spelter_table::storage::Job;

use super::entrywise;
use super::form::Form;
use crate::parts::Parts;
use crate::products::{self, Dense, Mask};
use crate::{Compressed, Result, TypedMonoid, TypedSemiring, Values};

/// A vector with less than one element in this many is worth the transpose that lets it skip rows.
const SPARSE_BELOW: usize = 16;
/// The items that one lane folds. A power of two would crowd the cache.
const RUN: usize = 264;

/// The right operand `is_transposed` if it stands for its transpose. The mask's bool says whether it
/// is complemented.
pub(crate) fn product(
    left: &Form,
    (right, is_transposed): (&Compressed, bool),
    ring: &TypedSemiring,
    mask: Option<(&Form, bool)>,
    settings: &Settings,
) -> Result<Form> {
    let turned = |is_turned| if is_turned { right.transposed(settings) } else { Ok(right.clone()) };
    let masked = |made: Form| match mask {
        Some((mask, is_complement)) => entrywise::mask(&made, mask, is_complement, settings),
        None => Ok(made),
    };
    let is_pushed = |left: &Compressed| {
        let ((rows, len), count) = (left.shape(), left.pattern().entries());
        rows != 1 || !is_transposed || count < len / SPARSE_BELOW
    };
    match left {
        Form::Rows(left) if is_pushed(left) => {
            let with =
                |mask| products::with_sparse(left, &turned(is_transposed)?, ring, mask, settings);
            if let Some((Form::Rows(mask), is_complement)) = mask {
                return with(Some(Mask { pattern: mask.pattern(), is_complement })).map(Form::Rows);
            }
            masked(Form::Rows(with(None)?))
        }
        _ => {
            let (matrix, x) = (turned(!is_transposed)?, left.dense(settings)?);
            let sums = products::with_dense(&matrix, &x, &ring.flipped(), settings)?;
            masked(Form::Dense(matrix.shape().0, sums))
        }
    }
}

/// A matrix times a dense one that has `width` columns, in row order. Lanes take those columns.
///
/// # Panics
/// If the elements are not `width` for each of the matrix's columns.
pub(crate) fn times_dense(
    matrix: &Compressed,
    (elements, width): (&Series, usize),
    ring: &TypedSemiring,
    settings: &Settings,
) -> Result<Series> {
    let (pattern, scalar) = (matrix.pattern(), ring.scalar());
    assert_eq!(Some(elements.len()), pattern.columns().checked_mul(width));
    let text = format!(
        "len(result(for(rangeiter(first, last, 1L), vecmerger[{scalar}, last](out), |b, n, r|
            let from = lookup(starts, r); let to = lookup(starts, r + 1L);
            for(rangeiter(0L, width, 1L), b, |b, n, j|
                let sum = for(rangeiter(from, to, 1L), merger[?, last](identity), |sum, n, p|
                    let term = multiply(value(p), lookup(x, i64(lookup(columns, p)) * width + j));
                    let so_far = peek(sum); merge(so_far.$0, add(so_far.$1, term)));
                merge(b, {{r * width + j, result(sum)}})))))"
    );
    let room = Room::new(scalar, pattern.rows().saturating_mul(width), &Job::new(settings))?;
    Parts::of(pattern.start_slice()).map(settings, |part, alone| {
        // SAFETY: a part reads its own entries and their columns' rows of `x`, and writes its own rows.
        let code = unsafe {
            code!(
                text.clone(),
                first = part.rows.start,
                last = part.rows.end,
                width,
                out = room.in_place()
            )
            .with("starts", &pattern.starts().trusted())
            .with("columns", &pattern.indices().trusted())
            .with("value", &matrix.values().trusted_at())
            .with("x", &elements.trusted())
        };
        let (multiply, TypedMonoid { add, identity, .. }) = (&ring.multiply.function, &ring.sum);
        code.with("multiply", multiply).with("add", add).with("identity", identity).vector(alone)
    })?;
    // SAFETY: every part has run.
    Ok(unsafe { room.finish() })
}

/// One pass in the order of the entries, which costs far less than a transpose.
pub(crate) fn column_sums(
    matrix: &Compressed,
    sum: &TypedMonoid,
    settings: &Settings,
) -> Result<Form> {
    let (pattern, scalar) = (matrix.pattern(), sum.scalar());
    let text = format!(
        "let all = |start| map(rangeiter(0L, width, 1L), |i| start);
        let builders = {{vecmerger[{scalar}, last](all(identity)), vecmerger[bool, last](all(false))}};
        let ended = for(rangeiter(0L, count, 1L), builders, |b, n, i|
            let so_far = peek_at(b.$0, column(i));
            {{merge(so_far.$0, {{column(i), add(so_far.$1, value(i))}}), merge(b.$1, {{column(i), true}})}});
        {{result(ended.$0), result(ended.$1)}}"
    );
    let (len, count, column) = (pattern.columns(), pattern.entries(), pattern.indices());
    let value = matrix.values().cast(scalar).at();
    let code =
        code!(text, width = len, count, column, value, add = sum.add, identity = sum.identity);
    let [sums, found] = code.fields(settings)?;
    Ok(Form::Dense(len, Dense { values: Values::Stored(sums), present: Some(found), filler: None }))
}

/// The sum of all entries. `merger` is the IR's own name for the monoid, if it has one.
pub(crate) fn sum(
    form: &Form,
    sum: &TypedMonoid,
    merger: Option<MergeOp>,
    settings: &Settings,
) -> Result<Literal> {
    let scalar = sum.scalar();
    let merger = merger.filter(|_| scalar != Scalar::Bool);
    let (mut count, mut values) = match form.with_values(form.values().cast(scalar)) {
        Form::Dense(len, dense) if merger.is_some() || dense.present.is_none() => {
            (len, dense.filled(sum.identity))
        }
        other => other.rows(settings).map(|it| (it.pattern().entries(), it.values().clone()))?,
    };
    if let Some(op) = merger {
        let text = format!(
            "result(for(rangeiter(0L, count, 1L), merger[{scalar}, {op}], |b, n, i| merge(b, value(i))))"
        );
        return Ok(code!(text, count, value = values.at()).vector(settings)?.literal());
    }
    // Unlike a builder's function, a user's may fault and read parameters, so it folds runs.
    let text = "let first = i * run;
        result(for(rangeiter(first + 1L, min(first + run, count), 1L), merger[?, last](value(first)), |b, n, p|
            let so_far = peek(b); merge(so_far.$0, add(so_far.$1, value(p)))))";
    while count > 0 {
        let runs = series!(text, count, run = RUN, value = values.at(), add = sum.add);
        count = count.div_ceil(RUN);
        let runs = runs.stored(count, settings)?;
        if count == 1 {
            return Ok(runs.column().get(0));
        }
        values = Values::Stored(runs);
    }
    Ok(sum.identity)
}
