//! What the footer says of one field in each row group, as far as it can be believed.

use arrow_array::ArrayRef;
use arrow_schema::{DataType as ArrowType, Field};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type as Physical};
use parquet::errors::Result;
use spelter_table::source::Limit;
use spelter_table::storage::Vector;
use spelter_table::{Class, Value};

use super::ParquetFile;
use crate::file;

pub struct Summary {
    /// One for each row group, or none at all.
    zones: Vec<Zone>,
    pub may_be_null: bool,
    /// Of all values but NaN, if every row group gives them.
    pub extremes: Option<(Value, Value)>,
    /// The row groups' ranges follow each other.
    pub ascends: bool,
}

/// A bound that is null is unknown.
struct Zone {
    least: Value,
    greatest: Value,
    is_all_null: bool,
    /// NaN is above every number for us, but Parquet's bounds leave it out.
    may_have_nan: bool,
}

impl Summary {
    pub fn of(file: &ParquetFile, field: usize) -> Summary {
        let Some(leaf) = file.flat_leaf(field) else {
            return Summary {
                zones: Vec::new(),
                may_be_null: true,
                extremes: None,
                ascends: false,
            };
        };
        let (schema, groups) = (file.metadata.parquet_schema(), file.groups());
        let (descriptor, ty) = (schema.column(leaf), &file.fields[field].ty);
        let arrow = Field::new("", file.arrow_type(field).clone(), true);
        let converter = StatisticsConverter::from_column_index(leaf, &arrow, schema).ok();
        let converter = converter.filter(|_| {
            ty.class() != Class::Opaque && !matches!(arrow.data_type(), ArrowType::Interval(_))
        });
        let vector = |bounds: Result<ArrayRef>| Vector::from_arrow(&bounds.ok()?).ok();
        let leasts = converter.as_ref().and_then(|it| vector(it.row_group_mins(groups)));
        let greatests = converter.as_ref().and_then(|it| vector(it.row_group_maxes(groups)));
        // Old writers compared all numbers as signed, and bytes too.
        let is_bytes = [Physical::BYTE_ARRAY, Physical::FIXED_LEN_BYTE_ARRAY];
        let was_always_right = descriptor.sort_order() != SortOrder::UNSIGNED
            && !is_bytes.contains(&descriptor.physical_type());

        let mut may_be_null = arrow.data_type().is_null();
        let zone = |(index, group): (usize, &parquet::file::metadata::RowGroupMetaData)| {
            let statistics = group.column(leaf).statistics();
            let is_right =
                was_always_right || statistics.is_some_and(|it| !it.is_min_max_deprecated());
            let bound = |bounds: &Option<Vector>| match bounds.as_ref().map(|it| it.get(index)) {
                Some(Value::Float(float)) if float.is_nan() => Value::Null,
                bound => bound.filter(|_| is_right).unwrap_or(Value::Null),
            };
            let nulls = statistics.and_then(|it| it.null_count_opt());
            may_be_null |=
                descriptor.max_def_level() > 0 && nulls != Some(0) && group.num_rows() > 0;
            Zone {
                least: bound(&leasts),
                greatest: bound(&greatests),
                is_all_null: group.num_rows() == 0 || nulls == Some(group.num_rows() as u64),
                may_have_nan: matches!(ty.class(), Class::Float(_))
                    && statistics.and_then(|it| it.nan_count_opt()) != Some(0),
            }
        };
        let zones: Vec<Zone> = groups.iter().enumerate().map(zone).collect();
        let filled = zones.iter().filter(|zone| !zone.is_all_null);
        let mut ranges: Vec<_> = filled.map(|zone| (&zone.least, &zone.greatest)).collect();
        if ranges.iter().any(|range| range.0.is_null() || range.1.is_null()) {
            ranges.clear();
        }
        let extremes = file::union(ranges.iter().copied());
        let ascends = file::ascends(&ranges) && extremes.as_ref().is_some_and(|it| it.0 != it.1);
        Summary { zones, may_be_null, extremes, ascends }
    }

    /// Whether no row of the group is within the limit.
    pub fn excludes(&self, group: usize, limit: &Limit) -> bool {
        self.zones.get(group).is_some_and(|zone| {
            let is_number = |bound: &Value| matches!(bound, Value::Float(it) if !it.is_nan());
            if zone.may_have_nan && !limit.greatest.as_ref().is_some_and(is_number) {
                return zone.is_all_null;
            }
            zone.is_all_null || file::excludes(limit, &zone.least, &zone.greatest)
        })
    }
}
