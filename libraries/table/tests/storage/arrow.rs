//! Every layout in from Arrow, through each way of copying it, and out again.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_buffer::{IntervalDayTime, IntervalMonthDayNano, i256};
use spelter_table::storage::Layout;
use spelter_table::{Class, DataType, ErrorKind, Interval};

use super::*;

#[test]
fn any_mix_of_encodings_leaves_as_the_plain_array() {
    for seed in 0..300 {
        let (chunks, plain) = chunked(seed);
        let batches: Vec<Batch> = chunks.iter().map(batch).collect();
        assert!(
            joined(&batches.iter().map(exported).collect::<Vec<_>>()) == plain.clone(),
            "{seed}"
        );
        let whole = Batch::concatenate(&batches, &settings(3)).unwrap();
        assert!(exported(&whole) == plain.clone(), "{seed}");
        assert!(exported(&whole.owned(&settings(3)).unwrap()) == plain.clone(), "{seed}");

        let flat = whole.columns()[0].flat(&settings(3)).unwrap();
        assert!(!matches!(flat.layout(), Layout::Coded { .. }));
        assert!(exported(&Batch::new(flat.len(), vec![flat])) == plain.clone(), "{seed}");
        for offset in [plain.len() / 3, plain.len()] {
            let part = plain.slice(offset, (plain.len() - offset).min(70));
            assert!(exported(&whole.slice(offset, 70)) == part, "{seed}");
        }
    }
}

#[test]
fn single_values_make_the_same_array() {
    for seed in 0..100 {
        let (chunks, plain) = chunked(seed);
        let ty = DataType::from_arrow(plain.data_type());
        if ty.class() != Class::Opaque {
            let all: Vec<_> =
                chunks.iter().flat_map(|it| values(&batch(it).columns()[0])).collect();
            let made = Batch::new(all.len(), vec![Arc::new(Vector::from_values(ty, &all))]);
            assert!(exported(&made) == plain, "{seed}");
        }
    }
}

#[test]
fn what_is_already_arrows_is_not_copied() {
    for kind in 0..KINDS {
        let array = column(&mut Rng::with_seed(1), kind, 100).slice(8, 50);
        let addresses = |array: &ArrayRef| -> Vec<_> {
            array.to_data().buffers().iter().map(|buffer| buffer.as_ptr()).collect()
        };
        assert_eq!(addresses(&exported(&batch(&array))), addresses(&array), "{kind}");
    }
}

#[test]
fn types_with_no_layout_are_converted() {
    let check = |array: &dyn Array, ty: &str, expected: &[Value]| {
        let vector = Vector::from_arrow(&array.slice(1, array.len() - 1)).unwrap();
        assert_eq!((vector.ty().to_string().as_str(), &values(&vector)[..]), (ty, expected));
    };
    let (int, null) = (Value::Integer, || Value::Null);
    let garbage = Some(NullBuffer::from(vec![true, true, false]));
    let dates = Date64Array::new(vec![0, -86_400_000, i64::MAX].into(), garbage);
    check(&dates, "DATE", &[int(-1), null()]);
    check(&Time32SecondArray::from(vec![0, 61]), "TIME", &[int(61_000_000)]);
    check(&Time32MillisecondArray::from(vec![0, 61]), "TIME", &[int(61_000)]);
    check(&Time64NanosecondArray::from(vec![0, 61_000]), "TIME", &[int(61)]);
    let half = <Float16Type as ArrowPrimitiveType>::Native::from_f32;
    check(&Float16Array::from(vec![half(0.0), half(1.5)]), "FLOAT", &[Value::Float(1.5)]);
    check(&NullArray::new(2), "NULL", &[null()]);

    let hundreds = Decimal32Array::from(vec![0, -7]).with_precision_and_scale(3, -2).unwrap();
    check(&hundreds, "DECIMAL(5,0)", &[int(-700)]);
    let cents = Decimal64Array::from(vec![0, -7]).with_precision_and_scale(12, 2).unwrap();
    check(&cents, "DECIMAL(12,2)", &[int(-7)]);
    let wide = Decimal256Array::from(vec![i256::ZERO, i256::from_i128(-1 << 100)]);
    check(&wide.with_precision_and_scale(38, 1).unwrap(), "DECIMAL(38,1)", &[int(-1 << 100)]);

    let interval = |months, days, micros| int(Interval { months, days, micros }.packed().unwrap());
    check(&IntervalYearMonthArray::from(vec![0, -14]), "INTERVAL", &[interval(-14, 0, 0)]);
    let days = IntervalDayTimeArray::from(vec![IntervalDayTime::new(2, -3); 2]);
    check(&days, "INTERVAL", &[interval(0, 2, -3000)]);

    let pairs = FixedSizeBinaryArray::try_from_iter([b"ab", b"cd"].into_iter()).unwrap();
    check(&pairs, "BLOB", &[Value::text("cd")]);
    let runs: RunArray<Int16Type> = [Some("a"), Some("b"), Some("b"), None].into_iter().collect();
    check(&runs, "VARCHAR", &[Value::text("b"), Value::text("b"), null()]);
}

#[test]
fn calendar_types_and_huge_decimals_come_back_whole() {
    let arrays: [ArrayRef; 5] = [
        Arc::new(IntervalMonthDayNanoArray::from(vec![
            Some(IntervalMonthDayNano::new(-1, 45, 7000)),
            None,
        ])),
        Arc::new(TimestampNanosecondArray::from(vec![i64::MIN, 5]).with_timezone("Asia/Kolkata")),
        Arc::new(DurationSecondArray::from(vec![None, Some(-3)])),
        Arc::new(Decimal256Array::from(vec![i256::from_parts(1, 1), i256::ONE])),
        Arc::new(NullArray::new(2)),
    ];
    for array in arrays {
        assert_eq!(&exported(&batch(&array)), &array);
        assert_eq!(&exported(&scanned(&loaded(std::slice::from_ref(&array)))[0]), &array);
    }
}

#[test]
fn a_value_out_of_range_is_refused_by_name_only_when_scanned() {
    let table = resident(&[Arc::new(Date64Array::from(vec![i64::MAX]))]);
    assert!(table.scan(&[], &[], &settings(1)).is_ok());
    let error = table.scan(&[0], &[], &settings(1)).err().unwrap();
    assert_eq!(error.message, "column \"x\": the Date64 value 9223372036854775807 is out of range");
}

#[test]
fn batches_must_have_the_types_of_their_table() {
    let integers = record(Arc::new(Int64Array::from(vec![1])));
    let floats = record(Arc::new(Float64Array::from(vec![1.0])));
    let error = Resident::from_arrow(integers.schema(), &[integers, floats]).unwrap_err();
    assert_eq!(
        error.message,
        "record batch 1 has Float64 in column \"x\", but its table has Int64"
    );
}

#[test]
fn the_dictionaries_of_chunks_are_joined_once_each() {
    let words =
        |first: usize| StringArray::from_iter_values((first..first + 100).map(|n| text(n as i64)));
    let (a, b) = (words(0), words(50));
    let chunk = |values: &StringArray| -> ArrayRef {
        let keys = Int8Array::from_iter((0..3000).map(|n| (n % 7 != 0).then_some((n % 100) as i8)));
        Arc::new(DictionaryArray::new(keys, Arc::new(values.clone())))
    };
    let chunks = [chunk(&a), chunk(&b), chunk(&a), chunk(&b)];
    let batches = scanned(&resident(&chunks));
    let shared = |batch: &Batch| match batch.columns()[0].layout() {
        Layout::Coded { values, .. } => values.clone(),
        _ => panic!("a dictionary stays coded"),
    };
    assert_eq!(shared(&batches[0]).len(), 200);
    for (batch, chunk) in batches.iter().zip(&chunks) {
        assert!(Arc::ptr_eq(&shared(batch), &shared(&batches[0])));
        let expected = chunk.as_dictionary::<Int8Type>().downcast_dict::<StringArray>().unwrap();
        assert!(exported(batch).as_string::<i32>().iter().eq(expected));
    }
}

#[test]
fn tiny_chunks_become_one_batch() {
    for kind in 0..KINDS {
        let whole = column(&mut Rng::with_seed(kind as u64), kind, 900);
        let chunks: Vec<_> = (0..300).map(|chunk| whole.slice(3 * chunk, 3)).collect();
        let batches = scanned(&resident(&chunks));
        assert_eq!(batches.len(), 1);
        assert!(exported(&batches[0]) == whole, "{kind}");
    }
}

#[test]
fn the_engines_columns_are_shared_both_ways() {
    let column = spelter::Column::from(vec![3i32, -4]);
    let address = column.bytes().as_ptr();
    let vector = Vector::from_column(DataType::Date, column);
    assert_eq!(vector.to_column(&settings(1)).unwrap().bytes().as_ptr(), address);

    let widened = Vector::from_column(DataType::I64, vec![200u8, 1].into());
    assert_eq!(widened.to_column(&settings(1)).unwrap().as_slice(), Some(&[200i64, 1][..]));
    let truths = Vector::from_arrow(&BooleanArray::from(vec![true, false, true]).slice(1, 2));
    let truths = truths.unwrap().to_column(&settings(1)).unwrap();
    assert_eq!(truths.as_slice(), Some(&[false, true][..]));
    assert!(Vector::from_values(DataType::String, &[]).to_column(&settings(1)).is_err());
}

#[test]
fn copies_heed_the_memory_limit_and_cancellation() {
    let batch = batch(&column(&mut Rng::with_seed(1), 4, 10_000));
    let mut limited = settings(1);
    limited.memory_limit = 10_000;
    assert_eq!(batch.owned(&limited).unwrap_err().kind, ErrorKind::OutOfMemory);
    let cancelled = settings(1);
    cancelled.cancel.cancel();
    assert_eq!(batch.owned(&cancelled).unwrap_err().kind, ErrorKind::Cancelled);
}

#[test]
#[ignore = "takes over 2 GiB"]
fn more_text_than_one_array_holds_leaves_in_several_batches() {
    let long = Arc::new(StringArray::from(vec!["x".repeat(1 << 20)]));
    let array: ArrayRef = Arc::new(DictionaryArray::new(Int8Array::from(vec![0; 2049]), long));
    assert!(batch(&array).to_arrow(&fields(&array), &settings(2)).is_err());
    let batches = batch(&array).to_arrow_batches(&fields(&array), &settings(2)).unwrap();
    assert_eq!(batches.iter().map(RecordBatch::num_rows).collect::<Vec<_>>(), [1024, 1025]);
    assert_eq!(batches[1].column(0).as_string::<i32>().value(1024).len(), 1 << 20);
}
