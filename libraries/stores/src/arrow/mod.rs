//! An Arrow IPC file or stream. Of each batch, only the buffers of the wanted columns are read.

pub mod messages;

use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow_buffer::Buffer;
use arrow_ipc::reader::FileDecoder;
use arrow_ipc::{Block, MetadataVersion};
use arrow_schema::{DataType as ArrowType, UnionMode};
use spelter::Settings;
use spelter_table::Field;
use spelter_table::source::{Limit, Statistics};
use spelter_table::storage::{Batch, fields_of};

use crate::file::{self, BATCH_ROWS, Batches, Piece, TableFile};
use crate::input::{Input, Opened, check_extent};
use crate::problem::{Problem, unreadable};
use crate::scratch::Scratch;
use messages::{Message, Messages, size};

/// No codec makes more bytes than this of one.
const GREATEST_RATIO: u64 = 1 << 16;
/// A batch with no columns can claim any number of rows.
const MOST_ROWS: usize = 1 << 40;

pub struct ArrowFile {
    input: Input,
    messages: Messages,
    fields: Vec<Field>,
    /// The rows before each message, and after the last.
    first_rows: Vec<usize>,
}

/// The description of a message's buffers, from its metadata.
fn layout(metadata: &[u8]) -> Result<arrow_ipc::RecordBatch<'_>, Problem> {
    let skipped = if metadata.starts_with(&[0xff; 4]) { 8 } else { 4 };
    let message = arrow_ipc::root_as_message(metadata.get(skipped..).unwrap_or_default());
    let message = message.map_err(|_| "a message is damaged")?;
    let values = || message.header_as_dictionary_batch()?.data();
    Ok(message.header_as_record_batch().or_else(values).ok_or("a batch is missing")?)
}

fn metadata(file: &Opened, block: &Block) -> Result<bytes::Bytes, Problem> {
    check_extent(file.len(), block.offset() as u64, size(block)?)?;
    file.read(block.offset() as u64, block.metaDataLength() as usize)
}

impl ArrowFile {
    pub fn open(input: Input) -> Result<ArrowFile, Problem> {
        let file = input.open()?;
        let open = || {
            let messages = Messages::find(file.len(), &|start, len| file.read(start, len))?;
            let mut first_rows = vec![0];
            for message in &messages.list {
                let rows = match message {
                    Message::Dictionary(_) => 0,
                    Message::Batch(block) => {
                        layout(&metadata(&file, block)?)?.length().try_into()?
                    }
                };
                let total = first_rows[first_rows.len() - 1] + MOST_ROWS.min(rows);
                first_rows.push(
                    Some(total).filter(|it| *it < MOST_ROWS).ok_or("it claims too many rows")?,
                );
            }
            Ok(ArrowFile { input, fields: fields_of(&messages.schema), messages, first_rows })
        };
        open().map_err(|problem: Problem| unreadable("Arrow", problem))
    }

    /// How many buffers a column has. `variadic` gives the counts that string views add.
    fn buffer_count(&self, ty: &ArrowType, variadic: &mut impl Iterator<Item = i64>) -> usize {
        use ArrowType::*;
        let mut of = |field: &arrow_schema::Field| self.buffer_count(field.data_type(), variadic);
        match ty {
            Null => 0,
            Utf8 | LargeUtf8 | Binary | LargeBinary => 3,
            Utf8View | BinaryView => 2 + variadic.next().unwrap_or(0) as u32 as usize,
            FixedSizeList(item, _) => 1 + of(item),
            List(item) | LargeList(item) | Map(item, _) => 2 + of(item),
            ListView(item) | LargeListView(item) => 3 + of(item),
            RunEndEncoded(ends, values) => of(ends) + of(values),
            Struct(fields) => 1 + fields.iter().map(|it| of(it)).sum::<usize>(),
            Union(fields, mode) => {
                let own = 1 + usize::from(*mode == UnionMode::Dense);
                let own = own + usize::from(self.messages.version < MetadataVersion::V5);
                own + fields.iter().map(|(_, it)| of(it)).sum::<usize>()
            }
            _ => 2,
        }
    }

    /// A whole message, in which only the buffers of `fields`, if those are given, are filled in.
    fn fetch(
        &self,
        file: &Opened,
        block: &Block,
        fields: Option<&[usize]>,
    ) -> Result<Buffer, Problem> {
        let metadata = metadata(file, block)?;
        let (layout, mut message) = (layout(&metadata)?, Scratch::new(size(block)?)?);
        let (head, body) = message.items_mut::<u8>().split_at_mut(metadata.len());
        head.copy_from_slice(&metadata);
        let mut variadic = layout.variadicBufferCounts().into_iter().flatten();
        let columns = self.messages.schema.fields().iter().enumerate();
        let mut is_wanted = columns.flat_map(|(column, field)| {
            let count = self.buffer_count(field.data_type(), &mut variadic);
            std::iter::repeat_n(fields.is_none_or(|fields| fields.contains(&column)), count)
        });
        for buffer in layout.buffers().into_iter().flatten() {
            if is_wanted.next().unwrap_or(true) && buffer.length() != 0 {
                let (start, len) =
                    (usize::try_from(buffer.offset())?, usize::try_from(buffer.length())?);
                let bytes =
                    body.get_mut(start..start + len).ok_or("a buffer lies outside its batch")?;
                file.file().read_exact_at(
                    bytes,
                    block.offset() as u64 + (metadata.len() + start) as u64,
                )?;
                let claimed =
                    bytes.first_chunk().map_or(0, |it| i64::from_le_bytes(*it).max(0) as u64);
                let most = (len as u64 * GREATEST_RATIO).min(spelter_runtime::machine_memory());
                if layout.compression().is_some() && claimed > most {
                    return Err(format!("a buffer of {len} bytes claims to hold {claimed}").into());
                }
            }
        }
        Ok(message.into_buffer())
    }

    /// Gives the decoder the dictionaries among these messages, and decodes the batches.
    fn decode(
        &self,
        file: &Opened,
        reader: &Reader,
        messages: Range<usize>,
    ) -> Result<Vec<Batch>, Problem> {
        let mut batches = Vec::new();
        for index in messages {
            let decoded = match &self.messages.list[index] {
                Message::Dictionary(_) if !reader.has_dictionary => Ok(()),
                Message::Dictionary(block) => self.fetch(file, block, None).and_then(|message| {
                    let mut decoder =
                        reader.decoder.write().map_err(|_| "a dictionary is damaged")?;
                    Ok(decoder.read_dictionary(block, &message)?)
                }),
                Message::Batch(block) => {
                    self.fetch(file, block, Some(&reader.fields)).and_then(|message| {
                        let decoder =
                            reader.decoder.read().map_err(|_| "a dictionary is damaged")?;
                        let batch =
                            decoder.read_record_batch(block, &message)?.ok_or("it is missing")?;
                        batches.push(Batch::from_arrow(&batch).map_err(|error| error.message)?);
                        Ok(())
                    })
                }
            };
            let row = self.first_rows[index] + 1;
            decoded
                .map_err(|why| unreadable("Arrow", format!("the batch from row {row}: {why}")))?;
        }
        Ok(batches)
    }

    /// Runs of messages that have about a batch's worth of rows.
    fn runs(&self, messages: Range<usize>, settings: &Settings) -> Vec<Range<usize>> {
        let (mut runs, mut start, mut bytes) = (Vec::new(), messages.start, 0);
        for index in messages.clone() {
            let (Message::Batch(block) | Message::Dictionary(block)) = self.messages.list[index];
            bytes += size(&block).unwrap_or(0).min(usize::MAX / 2);
            let is_full = self.first_rows[index + 1] - self.first_rows[start] >= BATCH_ROWS / 4;
            if is_full || bytes >= file::batch_bytes(settings) / 4 || index + 1 == messages.end {
                runs.push(start..index + 1);
                (start, bytes) = (index + 1, 0);
            }
        }
        runs
    }
}

/// One scan's decoder.
struct Reader {
    decoder: std::sync::RwLock<FileDecoder>,
    has_dictionary: bool,
    fields: Arc<[usize]>,
}

impl TableFile for ArrowFile {
    fn input(&self) -> &Input {
        &self.input
    }

    fn fields(&self) -> &[Field] {
        &self.fields
    }

    fn rows(&self) -> u64 {
        self.first_rows[self.first_rows.len() - 1] as u64
    }

    fn statistics(self: Arc<Self>, field: usize) -> Result<Statistics, Problem> {
        let pieces = self.clone().pieces([field].into(), &[], &Settings::default())?;
        let Some(first) = pieces.into_iter().next() else { return Ok(Statistics::unknown()) };
        let values = file::first_values(first(self.input.open()?)?)?;
        Ok(file::guess(Statistics::unknown(), values, self.rows()))
    }

    fn pieces(
        self: Arc<Self>,
        fields: Arc<[usize]>,
        _: &[Limit],
        settings: &Settings,
    ) -> Result<Vec<Piece>, Problem> {
        let (decoder, has_dictionary) = self.messages.decoder(&fields)?;
        let reader = Arc::new(Reader { decoder: decoder.into(), has_dictionary, fields });
        let is_dictionary = |message: &Message| matches!(message, Message::Dictionary(_));
        let list = &self.messages.list;
        let opening = list.iter().take_while(|it| is_dictionary(it)).count();
        self.decode(&self.input.open()?, &reader, 0..opening)?;
        let runs = self.runs(opening..list.len(), settings);
        // A stream that changes its dictionaries as it goes has to be read in order.
        let is_serial = has_dictionary && list[opening..].iter().any(is_dictionary);
        let mut alone = settings.clone();
        alone.threads = 1;
        let piece = |runs: &[Range<usize>]| -> Piece {
            let (this, reader, alone, runs) =
                (self.clone(), reader.clone(), alone.clone(), runs.to_vec());
            Box::new(move |file| {
                let (mut runs, mut rest) = (runs.into_iter(), Batch::new(0, Vec::new()));
                Ok(Box::new(move || {
                    while rest.is_empty() {
                        let Some(run) = runs.next() else { return Ok(None) };
                        let batches = this.decode(&file, &reader, run)?;
                        if !batches.is_empty() {
                            rest = Batch::concatenate(&batches, &alone)?;
                        }
                    }
                    let next = rest.slice(0, BATCH_ROWS);
                    rest = rest.slice(next.len(), rest.len() - next.len());
                    Ok(Some(next))
                }) as Batches)
            })
        };
        Ok(runs.chunks(if is_serial { runs.len() } else { 1 }).map(piece).collect())
    }
}
