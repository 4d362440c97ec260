//! The compact form holds the same rows, and its facts are exact.

use std::collections::HashSet;

use spelter::Scalar;
use spelter_table::Class;
use spelter_table::storage::{Layout, ZONE_ROWS};

use super::*;

fn compact(array: impl Array + 'static) -> Arc<Vector> {
    scanned(&loaded(&[Arc::new(array)]))[0].columns()[0].clone()
}

fn bounds(values: &[Value]) -> Option<(i128, i128)> {
    let measure = |value: &Value| match value {
        Value::Bytes(bytes) => Some(bytes.len() as i128),
        _ => value.as_integer(),
    };
    values.iter().filter_map(measure).min().zip(values.iter().filter_map(measure).max())
}

fn check_facts(vector: &Vector) {
    let (values, facts) = (values(vector), vector.facts());
    let has_nulls = values.iter().any(Value::is_null);
    assert_eq!(vector.may_be_null(), has_nulls);
    if bounds(&values).is_some() && vector.ty().class() != Class::Opaque {
        assert_eq!(facts.bounds, bounds(&values));
    }
    for (zone, rows) in facts.zones.iter().flat_map(|it| it.iter()).zip(values.chunks(ZONE_ROWS)) {
        assert!(bounds(rows).is_none_or(|bounds| bounds == (zone.0.into(), zone.1.into())));
    }
    let is_sorted = !has_nulls && values.is_sorted_by(|a, b| a.order(b).is_le());
    let is_unique = !has_nulls && values.iter().collect::<HashSet<_>>().len() == values.len();
    assert!(facts.is_sorted <= is_sorted && facts.is_unique <= is_unique);
    if vector.ty().class() == Class::Integer && !values.is_empty() {
        assert_eq!((facts.is_sorted, facts.is_unique), (is_sorted, is_unique));
    }
}

/// That it is one level of codes into values that rise.
fn check_dictionary(vector: &Vector) -> usize {
    let Layout::Coded { base: 0, values: words, .. } = vector.layout() else { panic!("not coded") };
    assert!(!words.may_be_null() && !matches!(words.layout(), Layout::Coded { .. }));
    assert!(values(words).is_sorted_by(|a, b| a.order(b).is_lt()));
    assert!(words.facts().is_sorted && words.facts().is_unique);
    words.len()
}

#[test]
fn any_mix_of_encodings_loads_with_true_facts() {
    for seed in 0..300 {
        let (chunks, plain) = chunked(seed);
        let batches = scanned(&loaded(&chunks));
        assert!(exported(&batches[0]) == plain.clone(), "{seed}");
        check_facts(&batches[0].columns()[0]);

        let held = chunks.iter().map(|it| batch(it).compact(&settings(1)).unwrap()).collect();
        let again = scanned(&Resident::loaded(fields(&plain), held, &settings(2)).unwrap());
        assert!(exported(&again[0]) == plain, "{seed}");
    }
}

#[test]
fn integers_take_the_narrowest_scalar() {
    for (least, greatest, expected) in [
        (-128, 127, (Scalar::I8, 0)),
        (0, 255, (Scalar::U8, 0)),
        (1900, 2155, (Scalar::U8, 1900)),
        (-129, 127, (Scalar::I16, 0)),
        (1, 65_535, (Scalar::U16, 0)),
        (1, 65_536, (Scalar::U16, 1)),
        (0, 65_536, (Scalar::I32, 0)),
        (i64::MAX - 70_000, i64::MAX, (Scalar::I32, i64::MAX - 70_000)),
        (0, u32::MAX.into(), (Scalar::U32, 0)),
        (i64::MIN, i64::MIN + (1 << 32) - 1, (Scalar::U32, i64::MIN)),
        (i64::MIN, i64::MAX, (Scalar::I64, 0)),
    ] {
        let vector = compact(Int64Array::from(vec![greatest, least]));
        let Layout::Numbers { scalar, base, .. } = *vector.layout() else { panic!("not numbers") };
        assert_eq!((scalar, base), expected);
        assert_eq!(values(&vector), [greatest, least].map(|it| Value::Integer(it.into())));
    }
}

#[test]
fn one_odd_row_anywhere_spoils_order_and_uniqueness() {
    let rising: Vec<i64> = (0..40_000).map(|row| 3 * row).collect();
    let mut shuffled = rising.clone();
    Rng::with_seed(1).shuffle(&mut shuffled);
    for integers in [rising, shuffled] {
        check_facts(&compact(Int64Array::from(integers.clone())));
        for row in [2, ZONE_ROWS, 16_384, 39_999] {
            for back in [1, 2] {
                let mut spoilt = integers.clone();
                spoilt[row] = spoilt[row - back];
                check_facts(&compact(Int64Array::from(spoilt)));
            }
        }
    }
}

#[test]
fn strings_are_a_dictionary_only_if_they_repeat() {
    let names = |distinct| (0..50_000).map(move |row| format!("name {:05}", row % distinct));
    assert_eq!(check_dictionary(&compact(StringViewArray::from_iter_values(names(700)))), 700);
    let unique = compact(StringViewArray::from_iter_values(names(50_000)));
    assert!(matches!(unique.layout(), Layout::Offsets { scalar: Scalar::I32, .. }));
    assert!(unique.facts().is_sorted && unique.facts().is_unique);
    check_facts(&unique);

    let words = Arc::new(StringArray::from(vec![Some("b"), Some("unused"), None, Some("b")]));
    let keys = Int8Array::from(vec![0, 2, 3]);
    assert_eq!(check_dictionary(&compact(DictionaryArray::new(keys, words))), 1);
}

#[test]
fn views_of_few_strings_are_told_apart() {
    let rng = &mut Rng::with_seed(1);
    let words = StringViewArray::from_iter_values((0..60).map(|n| text(42 * n)));
    let rows: UInt32Array =
        (0..150_000).map(|_| (rng.u8(..9) > 0).then(|| rng.u32(..60))).collect();
    let views = arrow_select::take::take(&words, &rows, None).unwrap();
    let plain = rows.iter().map(|row| Some(words.value(row? as usize)));
    assert!(*exported(&scanned(&loaded(&[views]))[0]) == plain.collect::<StringArray>());
}

#[test]
fn encoding_keeps_the_rows_and_is_then_free() {
    let rng = &mut Rng::with_seed(1);
    let many = (0..250_000).map(|_| format!("a long shared start {}", rng.u32(..3_000_000)));
    let many: ArrayRef = Arc::new(StringArray::from_iter_values(many));
    let columns = (0..40).map(|n| chunked(10 * n + 8)).chain([(vec![many.clone()], many)]);
    for (chunks, plain) in columns {
        let whole = Batch::concatenate(&chunks.iter().map(batch).collect::<Vec<_>>(), &settings(1));
        let encoded = whole.unwrap().columns()[0].encoded(&settings(3)).unwrap();
        check_dictionary(&encoded);
        assert!(Arc::ptr_eq(&encoded, &encoded.encoded(&settings(3)).unwrap()));
        assert!(exported(&Batch::new(encoded.len(), vec![encoded])) == plain);
    }
}
