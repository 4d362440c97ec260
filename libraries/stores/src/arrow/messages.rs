//! Where the messages of an Arrow IPC file or stream lie. The caller says how bytes are fetched.

use std::sync::Arc;

use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{FileDecoder, read_footer_length};
use arrow_ipc::{Block, MessageHeader, MetadataVersion};
use arrow_schema::{DataType, SchemaRef};
use bytes::Bytes;

use crate::problem::Problem;

/// Opens every message of a stream, and is followed by the length of its metadata.
const CONTINUATION: [u8; 4] = [0xff; 4];

/// Gives so many bytes from some place, or fails.
pub type Fetch<'a> = &'a dyn Fn(u64, usize) -> Result<Bytes, Problem>;

pub struct Messages {
    pub schema: SchemaRef,
    pub version: MetadataVersion,
    /// In the order in which they must be decoded.
    pub list: Vec<Message>,
}

#[derive(Clone, Copy)]
pub enum Message {
    Dictionary(Block),
    Batch(Block),
}

impl Messages {
    pub fn find(file_len: u64, fetch: Fetch) -> Result<Messages, Problem> {
        match bytes_at(fetch, 0)? {
            [b'A', b'R', b'R', b'O'] => Messages::from_footer(file_len, fetch),
            CONTINUATION => Messages::from_stream(fetch),
            [b'F', b'E', b'A', b'1'] => Err("it is Feather 1; save it as Feather 2".into()),
            _ => Err("it starts as neither an IPC file nor a stream".into()),
        }
    }

    fn from_footer(file_len: u64, fetch: Fetch) -> Result<Messages, Problem> {
        let end = file_len.saturating_sub(10);
        let length = read_footer_length(bytes_at(fetch, end)?)
            .map_err(|_| "it is cut short: the footer is missing")?;
        let footer = fetch(end.saturating_sub(length as u64), length)?;
        let footer = arrow_ipc::root_as_footer(&footer).map_err(|_| "the footer is damaged")?;
        let dictionaries = footer.dictionaries().into_iter().flatten().copied();
        let batches = footer.recordBatches().ok_or("the footer lists no batches")?;
        let batches = batches.into_iter().copied().map(Message::Batch);
        let list = dictionaries.map(Message::Dictionary).chain(batches).collect();
        Ok(Messages { schema: schema(footer.schema())?, version: footer.version(), list })
    }

    /// A stream has no footer, so this walks its messages. It insists on the end marker, without
    /// which a stream cut between two batches would look whole.
    fn from_stream(fetch: Fetch) -> Result<Messages, Problem> {
        let (mut start, mut opening, mut list) = (0, None, Vec::new());
        loop {
            let damaged = || format!("the message at byte {start} is damaged");
            let length = u32::from_le_bytes(bytes_at(fetch, start + 4)?);
            if bytes_at(fetch, start)? != CONTINUATION {
                return Err(damaged().into());
            }
            if length == 0 {
                break;
            }
            let metadata = fetch(start + 8, length as usize)?;
            let message = arrow_ipc::root_as_message(&metadata).map_err(|_| damaged())?;
            let block = Block::new(start as i64, i32::try_from(length)? + 8, message.bodyLength());
            match message.header_type() {
                MessageHeader::Schema if opening.is_none() => {
                    opening = Some((schema(message.header_as_schema())?, message.version()));
                }
                MessageHeader::DictionaryBatch => list.push(Message::Dictionary(block)),
                MessageHeader::RecordBatch => list.push(Message::Batch(block)),
                _ => return Err(damaged().into()),
            }
            start += size(&block)? as u64;
        }
        let (schema, version) = opening.ok_or("it has no schema")?;
        Ok(Messages { schema, version, list })
    }

    /// A decoder of these columns, and whether it has to be given the dictionaries.
    pub fn decoder(&self, columns: &[usize]) -> Result<(FileDecoder, bool), Problem> {
        let is_dictionary = |ty: &DataType| matches!(ty, DataType::Dictionary(..));
        let wanted = self.schema.project(columns)?;
        let decoder = FileDecoder::new(self.schema.clone(), self.version);
        let has_dictionary =
            wanted.flattened_fields().iter().any(|it| is_dictionary(it.data_type()));
        Ok((decoder.with_projection(columns.to_vec()), has_dictionary))
    }
}

fn schema(encoded: Option<arrow_ipc::Schema>) -> Result<SchemaRef, Problem> {
    let encoded = encoded.ok_or("it has no schema")?;
    if !encoded.endianness().equals_to_target_endianness() {
        return Err("it is big-endian".into());
    }
    Ok(Arc::new(try_fb_to_schema(encoded)?))
}

/// The bytes of a message, with its body.
pub fn size(block: &Block) -> Result<usize, Problem> {
    let lengths = usize::try_from(block.metaDataLength()).ok();
    let lengths = lengths.zip(usize::try_from(block.bodyLength()).ok());
    Ok(lengths.map(|(metadata, body)| metadata + body).ok_or("a length is negative")?)
}

fn bytes_at<const N: usize>(fetch: Fetch, start: u64) -> Result<[u8; N], Problem> {
    Ok(fetch(start, N)?[..].try_into()?)
}
