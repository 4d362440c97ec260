//! Element-wise steps, comparisons and products, which line up their operands by key.
//!
//! As in D4M, a value that is no number counts as 1 wherever it has no meaning of its own.

use spelter::{Literal, Scalar, Settings};
use spelter_table::series::Series;
use spelter_table::storage::SortedSet;
use spelter_table::{DataType, How, col, concat};

use super::build::chooses;
use super::items::{cast, number_type, of_one_type};
use super::{Assoc, Duplicates, Items, Keyed, Rules, TRIPLE};
use crate::{Error, Masking, Matrix, Operator, Result, Semiring, TypedOperator};

impl Assoc {
    /// An entry wherever either has one: `operator` of the two, or else the one as it is. `PLUS`
    /// joins strings, and `MIN`, `MAX`, `FIRST` and `SECOND` choose between them.
    pub fn union(&self, other: &Assoc, operator: &Operator, settings: &Settings) -> Result<Assoc> {
        let (a, b) = (self.keyed(settings)?, other.keyed(settings)?);
        let [a, b] = a.united(&b, settings)?;
        let joins = operator.is(&Operator::PLUS);
        if (joins || chooses(operator))
            && let Some([a, b]) = labelled_alike(&a, &b, settings)?
        {
            if joins && a.matrix.mask(&b.matrix, Masking::Structure)?.count(settings)? > 0 {
                let both = [Assoc::from(a).to_table(settings)?, Assoc::from(b).to_table(settings)?];
                let rules =
                    Rules { duplicates: Duplicates::Fold(Operator::PLUS), keeps_zeros: false };
                return Keyed::read(&concat(&both)?, &rules, settings).map(Assoc::from);
            }
            return Ok(a.with_entries(a.matrix.union(&b.matrix, operator)?).into());
        }
        Ok(a.with_numbers(&a.numbers()?.union(&b.numbers()?, operator)?).into())
    }

    /// As [`Self::union`] on numbers, but with a zero for an entry that one lacks.
    pub fn union_with_zeros(
        &self,
        other: &Assoc,
        operator: &Operator,
        settings: &Settings,
    ) -> Result<Assoc> {
        let [a, b] = self.keyed(settings)?.united(&other.keyed(settings)?, settings)?;
        Ok(a.with_numbers(&a.numbers()?.union_with_zeros(&b.numbers()?, operator)?).into())
    }

    /// `operator` of the entries at each place where both have one. As in D4M, a string `TIMES`
    /// another is the lesser, and a string `TIMES` a number is the string.
    pub fn intersection(
        &self,
        other: &Assoc,
        operator: &Operator,
        settings: &Settings,
    ) -> Result<Assoc> {
        let [a, b] = self.keyed(settings)?.overlaid(&other.keyed(settings)?, settings)?;
        let is_times = operator.is(&Operator::TIMES);
        if (is_times || chooses(operator))
            && let Some([a, b]) = labelled_alike(&a, &b, settings)?
        {
            let choice = if is_times { &Operator::MIN } else { operator };
            return Ok(a.with_entries(a.matrix.intersection(&b.matrix, choice)?).into());
        }
        if is_times && a.labels.is_some() {
            return Ok(a.with_entries(a.matrix.mask(&b.matrix, Masking::Values)?).into());
        }
        Ok(a.with_numbers(&a.numbers()?.intersection(&b.numbers()?, operator)?).into())
    }

    /// Its entries at the places that `mask` lets through.
    pub fn mask(&self, mask: &Assoc, masking: Masking, settings: &Settings) -> Result<Assoc> {
        let own = self.keyed(settings)?;
        let mask = mask.keyed(settings)?.within(&own, settings)?;
        Ok(own.with_entries(own.matrix.mask(&mask.matrix, masking)?).into())
    }

    /// A 1 wherever either has an entry and `test` is true of the two. A missing number is zero, and
    /// a missing string is empty.
    pub fn compare(&self, other: &Assoc, test: &Operator, settings: &Settings) -> Result<Assoc> {
        let [a, b] = self.keyed(settings)?.united(&other.keyed(settings)?, settings)?;
        let [a, b] = match labelled_alike(&a, &b, settings)? {
            Some(both) => both,
            None if a.labels.is_none() && b.labels.is_none() => [a, b],
            None => return Err(incomparable(&a.value_type(), &b.value_type())),
        };
        Ok(a.with_truths(&a.matrix.union_with_zeros(&b.matrix, test)?))
    }

    /// Whether both have the same entries, with equal values.
    pub fn equals(&self, other: &Assoc, settings: &Settings) -> Result<bool> {
        let (own, theirs) = (self.tight(settings)?, other.tight(settings)?);
        let count = own.matrix.count(settings)?;
        if count == 0 || count != theirs.matrix.count(settings)? {
            return Ok(count == theirs.matrix.count(settings)?);
        }
        let mut types = self.types().into_iter().zip(other.types());
        if types.any(|(a, b)| super::items::common_type(&a, &b, "keys").is_err()) {
            return Ok(false);
        }
        let [a, b] = own.overlaid(&theirs, settings)?;
        let [a, b] = labelled_alike(&a, &b, settings)?.unwrap_or([a, b]);
        let are_floats = a.matrix.scalar().is_float() && b.matrix.scalar().is_float();
        let test = if are_floats {
            Operator::parse("|a, b| a == b | isnan(a) & isnan(b)")
        } else {
            Operator::EQ
        };
        let same = a.matrix.intersection(&b.matrix, &test)?;
        Ok(same.without_zeros().count(settings)? == count)
    }

    /// The entries for which `test(entry, value)` is true, where that is one of the six comparisons.
    pub fn filter_by(
        &self,
        test: &Operator,
        value: impl Into<Items>,
        settings: &Settings,
    ) -> Result<Assoc> {
        let (own, value): (_, Items) = (self.keyed(settings)?, value.into());
        let (ty, is_null) = (value.vector.ty(), value.only()?.is_null());
        let threshold: Literal = match (&own.labels, number_type(ty)) {
            _ if own.is_blank() => return Ok(self.clone()),
            (None, Some(ty)) if !is_null => {
                cast(&value.vector, &ty, settings)?.to_column(settings)?.get(0)
            }
            (Some(labels), None) if !is_null => {
                let [labels, sought] = value.sought_among(labels, "values", settings)?;
                // One that is not among the labels lies between two of them.
                match labels.search(&sought, settings)?[0] {
                    found @ 0.. => (i64::from(found) + 1).into(),
                    missing => (f64::from(!missing) + 0.5).into(),
                }
            }
            _ => return Err(incomparable(&own.value_type(), ty)),
        };
        Ok(own.with_entries(own.matrix.select_by(test, threshold)?).into())
    }

    /// The entries whose numbers pass the test.
    pub fn filter(&self, test: &Operator, settings: &Settings) -> Result<Assoc> {
        let own = self.keyed(settings)?;
        Ok(own.with_entries(own.own_numbers(test)?.select(test)?).into())
    }

    /// `operator(value)` for each entry, which has to be a number.
    pub fn apply(&self, operator: &Operator, settings: &Settings) -> Result<Assoc> {
        let own = self.keyed(settings)?;
        Ok(own.with_numbers(&own.own_numbers(operator)?.apply(operator)?).into())
    }

    /// `operator(value, number)` for each entry, which has to be a number.
    pub fn combine(
        &self,
        operator: &Operator,
        number: Literal,
        settings: &Settings,
    ) -> Result<Assoc> {
        let own = self.keyed(settings)?;
        Ok(own.with_numbers(&own.own_numbers(operator)?.combine(operator, number)?).into())
    }

    /// A 1 for each entry that is not zero.
    pub fn logical(&self, settings: &Settings) -> Result<Assoc> {
        let own = self.keyed(settings)?;
        let entries = if own.keeps_zeros { own.matrix.without_zeros() } else { own.matrix.clone() };
        let matrix = own.with_entries(entries).ones()?;
        Ok(Keyed { matrix, labels: None, keeps_zeros: false, ..own }.into())
    }

    /// The same with no zeros, nor any in what is made from it.
    pub fn without_zeros(&self, settings: &Settings) -> Result<Assoc> {
        let own = self.keyed(settings)?;
        Ok(Keyed { matrix: own.matrix.without_zeros(), keeps_zeros: false, ..own }.into())
    }

    /// Its terms are those of the keys that are both a column of this and a row of the other.
    pub fn product(
        &self,
        other: &Assoc,
        semiring: &Semiring,
        settings: &Settings,
    ) -> Result<Assoc> {
        let (a, b) = (self.keyed(settings)?, other.keyed(settings)?);
        let [left, right] = a.chained(&b, settings)?;
        let (keys, keeps_zeros) =
            ([a.keys[0].clone(), b.keys[1].clone()], a.keeps_zeros || b.keeps_zeros);
        Ok(Keyed { keys, keeps_zeros, ..a }.with_numbers(&left.product(&right, semiring)?).into())
    }

    /// A product that lists its terms in order, each followed by `end`: their inner keys, or with
    /// `after_value` their two values, each followed by that. These are D4M's `CatKeyMul` and `CatValMul`.
    pub fn listing_product(
        &self,
        other: &Assoc,
        after_value: Option<&str>,
        end: &str,
        settings: &Settings,
    ) -> Result<Assoc> {
        super::items::common_type(&self.types()[1], &other.types()[0], "inner keys")?;
        let left = self.to_table(settings)?.rename([(TRIPLE[1], "inner"), (TRIPLE[2], "a")])?;
        let right = other.to_table(settings)?.rename([(TRIPLE[0], "inner"), (TRIPLE[2], "b")])?;
        let text = |name| col(name).cast(DataType::String);
        let term = after_value.map_or(text("inner"), |after| text("a") + after + text("b") + after);
        let terms = left.join(&right, How::Inner.on(["inner"]))?.sort(["inner"])?;
        let rules = Rules { duplicates: Duplicates::Fold(Operator::PLUS), keeps_zeros: false };
        Assoc::from_table(&terms, [TRIPLE[0], TRIPLE[1]], term + end, &rules, settings)
    }
}

fn incomparable(a: &DataType, b: &DataType) -> Error {
    Error::query(format!("values of type {a} cannot be compared with those of type {b}"))
}

impl Keyed {
    /// Whether it plainly has no entries, and so no type that matters.
    fn is_blank(&self) -> bool {
        self.keys.iter().any(SortedSet::is_empty)
    }

    fn with_truths(&self, truths: &Matrix) -> Assoc {
        Keyed { keeps_zeros: false, ..self.clone() }.with_numbers(&truths.cast(Scalar::Bool)).into()
    }

    fn own_numbers(&self, operator: &Operator) -> Result<&Matrix> {
        let Some(ty) = self.labels.as_ref().map(SortedSet::ty) else { return Ok(&self.matrix) };
        let why =
            format!("`{operator}` needs numbers, but the values are {ty}; `logical` makes them 1");
        Err(Error::query(why))
    }
}

/// Both with the same labels, if one has labels and the other has labels too, or no entries.
fn labelled_alike(a: &Keyed, b: &Keyed, settings: &Settings) -> Result<Option<[Keyed; 2]>> {
    let sets = match (&a.labels, &b.labels) {
        (Some(own), Some(theirs)) => [own, theirs],
        (Some(only), None) if b.matrix.count(settings)? == 0 => [only; 2],
        (None, Some(only)) if a.matrix.count(settings)? == 0 => [only; 2],
        _ => return Ok(None),
    };
    let [own, theirs] = of_one_type(sets, "values", settings)?;
    let (all, [own, theirs]) = own.union(&theirs, settings)?;
    let relabelled = |it: &Keyed, places: Option<Series>| -> Result<Keyed> {
        let mut matrix = it.matrix.cast(Scalar::I64);
        if let Some(places) = places {
            // Lanes may work on places that hold no entry, so any code has to be safe.
            let text = "if(a >= 1L & a <= most, places(a - 1L) + 1L, 0L)";
            let function = code!(text, places, most = places.len()).function("a");
            let renumber = TypedOperator { function, result: Scalar::I64, reads: vec![true] };
            matrix = matrix.apply(&Operator::new("new labels", move |_| Ok(renumber.clone())))?;
        }
        Ok(Keyed { matrix, labels: Some(all.clone()), ..it.clone() })
    };
    Ok(Some([relabelled(a, own)?, relabelled(b, theirs)?]))
}
