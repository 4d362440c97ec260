//! Arrow IPC, as a file or a stream. Each batch is mapped on its own, so an uncompressed column
//! of one batch is never copied, and a column of many holds one of them at a time.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{FileDecoder, read_footer_length};
use arrow_ipc::{Block, MessageHeader, MetadataVersion};
use arrow_schema::{DataType, Schema, SchemaRef};

use super::batches::BatchFile;
use super::mapping::map;
use crate::error::Problem;

pub struct ArrowFile {
    file: File,
    schema: SchemaRef,
    version: MetadataVersion,
    /// In the order in which they must be decoded.
    parts: Vec<Part>,
}

enum Part {
    Dictionary(Block),
    Batch(Block),
}

impl BatchFile for ArrowFile {
    const FORMAT: &str = "Arrow";

    fn open(path: &Path) -> Result<ArrowFile, Problem> {
        let file = File::open(path)?;
        match bytes_at(&file, 0)? {
            [b'A', b'R', b'R', b'O'] => ArrowFile::from_footer(file),
            CONTINUATION => ArrowFile::from_stream(file),
            [b'F', b'E', b'A', b'1'] => Err("it is Feather 1; save it as Feather 2".into()),
            _ => Err("it starts as neither an IPC file nor a stream".into()),
        }
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn promised_rows(&self) -> Option<i64> {
        None
    }

    fn batches(
        &self,
        _: &Path,
        column: usize,
    ) -> Result<impl Iterator<Item = Result<ArrayRef, Problem>>, Problem> {
        let is_dictionary = |ty: &DataType| matches!(ty, DataType::Dictionary(..));
        let alone = self.schema.project(&[column])?;
        let needs_dictionaries =
            alone.flattened_fields().iter().any(|field| is_dictionary(field.data_type()));
        let mut decoder =
            FileDecoder::new(self.schema.clone(), self.version).with_projection(vec![column]);
        let mut decode = move |part: &Part| match part {
            Part::Dictionary(block) => {
                if needs_dictionaries {
                    decoder.read_dictionary(block, &self.map(block)?)?;
                }
                Ok(None)
            }
            Part::Batch(block) => {
                let batch = decoder.read_record_batch(block, &self.map(block)?)?;
                Ok(Some(batch.ok_or("a batch is missing")?.column(0).clone()))
            }
        };
        Ok(self.parts.iter().filter_map(move |part| decode(part).transpose()))
    }
}

/// Opens every message of a stream, and is followed by the length of its metadata.
const CONTINUATION: [u8; 4] = [0xff; 4];

impl ArrowFile {
    fn from_footer(file: File) -> Result<ArrowFile, Problem> {
        let end = file.metadata()?.len().saturating_sub(10);
        let length = read_footer_length(bytes_at(&file, end)?)
            .map_err(|_| "it is cut short: the footer is missing")?;
        let footer = map(&file, end.saturating_sub(length as u64), length)?;
        let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| "the footer is damaged")?;
        let dictionaries = footer.dictionaries().into_iter().flatten().copied();
        let batches = footer.recordBatches().ok_or("the footer lists no batches")?;
        let batches = batches.into_iter().copied();
        let parts = dictionaries.map(Part::Dictionary).chain(batches.map(Part::Batch)).collect();
        Ok(ArrowFile { file, schema: schema(footer.schema())?, version: footer.version(), parts })
    }

    /// A stream has no footer, so this walks its messages. It insists on the end marker, without
    /// which a stream cut between two batches would look whole.
    fn from_stream(file: File) -> Result<ArrowFile, Problem> {
        let (mut start, mut opening, mut parts) = (0, None, Vec::new());
        loop {
            let damaged = || format!("the message at byte {start} is damaged");
            let length = u32::from_le_bytes(bytes_at(&file, start + 4)?);
            if bytes_at(&file, start)? != CONTINUATION {
                return Err(damaged().into());
            }
            if length == 0 {
                break;
            }
            let metadata = map(&file, start + 8, length as usize)?;
            let message = arrow_ipc::root_as_message(&metadata).map_err(|_| damaged())?;
            let block = Block::new(start as i64, i32::try_from(length)? + 8, message.bodyLength());
            match message.header_type() {
                MessageHeader::Schema if opening.is_none() => {
                    opening = Some((schema(message.header_as_schema())?, message.version()));
                }
                MessageHeader::DictionaryBatch => parts.push(Part::Dictionary(block)),
                MessageHeader::RecordBatch => parts.push(Part::Batch(block)),
                _ => return Err(damaged().into()),
            }
            start += size(&block)? as u64;
        }
        let (schema, version) = opening.ok_or("it has no schema")?;
        Ok(ArrowFile { file, schema, version, parts })
    }

    fn map(&self, block: &Block) -> Result<arrow_buffer::Buffer, Problem> {
        Ok(map(&self.file, block.offset() as u64, size(block)?)?.into())
    }
}

fn schema(encoded: Option<arrow_ipc::Schema>) -> Result<SchemaRef, Problem> {
    let encoded = encoded.ok_or("it has no schema")?;
    if !encoded.endianness().equals_to_target_endianness() {
        return Err("it is big-endian".into());
    }
    Ok(Arc::new(try_fb_to_schema(encoded)?))
}

fn size(block: &Block) -> Result<usize, Problem> {
    let lengths = usize::try_from(block.metaDataLength()).ok();
    let lengths = lengths.zip(usize::try_from(block.bodyLength()).ok());
    Ok(lengths.map(|(metadata, body)| metadata + body).ok_or("a length is negative")?)
}

fn bytes_at<const N: usize>(file: &File, start: u64) -> Result<[u8; N], Problem> {
    Ok(map(file, start, N)?[..].try_into()?)
}
