//! Checks a host's arguments and describes them to generated code. No column is copied.

use smallvec::SmallVec;
use spelter_ir::Type;
use spelter_runtime::device::{DeviceError, Mirror};

use crate::{Array, Data, Error};

/// The words of a program's arguments. They point into the arguments, and into `row_words`.
#[derive(Default)]
pub(crate) struct Arguments<'d> {
    pub words: SmallVec<[u64; 16]>,
    /// Those of the columns that are left on a GPU, which only code that uses one can take.
    pub mirrors: Vec<&'d Mirror>,
    takes_mirrors: bool,
    failure: Option<DeviceError>,
    /// For vectors of vectors, the columns of each row's length and addresses.
    row_words: Vec<Vec<u64>>,
}

/// The address of a column, and its bytes per row.
type Columns = SmallVec<[(u64, u64); 4]>;

impl<'d> Arguments<'d> {
    pub fn new(takes_mirrors: bool) -> Arguments<'d> {
        Arguments { takes_mirrors, ..Arguments::default() }
    }

    pub fn push(&mut self, name: &str, ty: &Type, data: &'d Data) -> Result<(), Error> {
        self.value(ty, data).ok_or_else(|| {
            if let Some(failure) = self.failure.take() {
                return failure.into();
            }
            let found = data.ty();
            Error::Usage(match found == *ty {
                true => format!("the columns of argument `{name}` differ in length, or its offsets are out of order or range"),
                false => format!("argument `{name}` must be {ty}, not {found}"),
            })
        })
    }

    fn value(&mut self, ty: &Type, data: &'d Data) -> Option<()> {
        match (ty, data) {
            (Type::Scalar(scalar), Data::Scalar(value)) if *scalar == value.scalar() => {
                self.words.push(value.bits())
            }
            (Type::Struct(types), Data::Struct(fields)) if types.len() == fields.len() => {
                types.iter().zip(fields).try_for_each(|(ty, field)| self.value(ty, field))?;
            }
            (Type::Vector(element), Data::Vector(array)) => {
                let mut columns = Columns::new();
                let rows = self.array(element, array, &mut columns)?;
                self.words.push(rows as u64);
                self.words.extend(columns.iter().map(|&(address, _)| address));
            }
            _ => return None,
        }
        Some(())
    }

    /// Adds the array's columns, and gives the number of rows that each of them has.
    fn array(&mut self, element: &Type, array: &'d Array, columns: &mut Columns) -> Option<usize> {
        match (element, array) {
            (Type::Scalar(scalar), Array::Scalars(column)) if *scalar == column.scalar() => {
                match column.mirror() {
                    Some(mirror) if self.takes_mirrors => self.mirrors.push(mirror),
                    Some(mirror) => mirror.fetch().map_err(|why| self.failure = Some(why)).ok()?,
                    None => {}
                }
                columns.push((column.addresses().start, scalar.bytes() as u64));
                Some(column.len())
            }
            (Type::Struct(types), Array::Structs(fields)) if types.len() == fields.len() => {
                let mut lengths =
                    types.iter().zip(fields).map(|(ty, field)| self.array(ty, field, columns));
                let first = lengths.next()??;
                lengths.all(|rows| rows == Some(first)).then_some(first)
            }
            (Type::Vector(item), Array::Vectors { offsets, items }) => {
                let mut inner = Columns::new();
                // Inner vectors are packed for a GPU from the host's memory.
                let takes_mirrors = std::mem::take(&mut self.takes_mirrors);
                let count = self.array(item, items, &mut inner)?;
                self.takes_mirrors = takes_mirrors;
                if !offsets.is_sorted() || offsets.last().is_some_and(|&end| end > count) {
                    return None;
                }
                let column = |word: &dyn Fn(u64, u64) -> u64| {
                    offsets
                        .windows(2)
                        .map(|row| word(row[0] as u64, row[1] as u64))
                        .collect::<Vec<_>>()
                };
                let addresses = inner
                    .iter()
                    .map(|&(address, width)| column(&|start, _| address + start * width));
                for words in std::iter::once(column(&|start, end| end - start)).chain(addresses) {
                    columns.push((words.as_ptr().expose_provenance() as u64, 8));
                    self.row_words.push(words);
                }
                Some(array.len())
            }
            _ => None,
        }
    }
}
