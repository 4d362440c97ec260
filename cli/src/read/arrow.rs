//! Arrow IPC, as a file or a stream. Each batch is mapped on its own, so an uncompressed column
//! of one batch is never copied, and a column of many holds one of them at a time.

use std::fs::File;
use std::path::Path;

use arrow_array::ArrayRef;
use arrow_ipc::Block;
use arrow_schema::Schema;
use spelter_stores::parts::{Message, Messages, message_size};

use super::batches::BatchFile;
use super::mapping::map;
use crate::error::Problem;

pub struct ArrowFile {
    file: File,
    messages: Messages,
}

impl BatchFile for ArrowFile {
    const FORMAT: &str = "Arrow";

    fn open(path: &Path) -> Result<ArrowFile, Problem> {
        let file = File::open(path)?;
        let messages =
            Messages::find(file.metadata()?.len(), &|start, len| map(&file, start, len))?;
        Ok(ArrowFile { file, messages })
    }

    fn schema(&self) -> &Schema {
        &self.messages.schema
    }

    fn promised_rows(&self) -> Option<i64> {
        None
    }

    fn batches(
        &self,
        _: &Path,
        column: usize,
    ) -> Result<impl Iterator<Item = Result<ArrayRef, Problem>>, Problem> {
        let (mut decoder, needs_dictionaries) = self.messages.decoder(&[column])?;
        let mut decode = move |message: &Message| match message {
            Message::Dictionary(block) => {
                if needs_dictionaries {
                    decoder.read_dictionary(block, &self.map(block)?)?;
                }
                Ok(None)
            }
            Message::Batch(block) => {
                let batch = decoder.read_record_batch(block, &self.map(block)?)?;
                Ok(Some(batch.ok_or("a batch is missing")?.column(0).clone()))
            }
        };
        Ok(self.messages.list.iter().filter_map(move |message| decode(message).transpose()))
    }
}

impl ArrowFile {
    fn map(&self, block: &Block) -> Result<arrow_buffer::Buffer, Problem> {
        Ok(map(&self.file, block.offset() as u64, message_size(block)?)?.into())
    }
}
