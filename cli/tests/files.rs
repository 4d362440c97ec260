//! Input files, as bytes.

use arrow_array::RecordBatch;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

/// Laid out as NumPy does it, without the library that the command reads it with.
pub fn npy(dtype: &str, fortran_order: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran_order { "True" } else { "False" };
    let header = format!("{{'descr': '{dtype}', 'fortran_order': {order}, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

/// `table` in every format that holds Arrow's types, in pieces of `rows`, each with a file name.
pub fn every_encoding(table: &RecordBatch, rows: usize) -> Vec<(&'static str, Vec<u8>)> {
    let (lz4, zstd) = (Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD));
    vec![
        ("plain.parquet", parquet(table, rows, Compression::UNCOMPRESSED)),
        ("snappy.parquet", parquet(table, rows, Compression::SNAPPY)),
        ("zstd.parquet", parquet(table, rows, Compression::ZSTD(Default::default()))),
        ("gzip.parquet", parquet(table, rows, Compression::GZIP(Default::default()))),
        ("lz4.parquet", parquet(table, rows, Compression::LZ4_RAW)),
        ("file.arrow", arrow_file(table, rows, None)),
        ("lz4.feather", arrow_file(table, rows, lz4)),
        ("stream.arrow", arrow_stream(table, rows, None)),
        ("zstd.ipc", arrow_stream(table, rows, zstd)),
    ]
}

fn pieces(table: &RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    let all = table.num_rows();
    (0..all).step_by(rows).map(move |start| table.slice(start, rows.min(all - start)))
}

fn parquet(table: &RecordBatch, rows: usize, compression: Compression) -> Vec<u8> {
    let properties = WriterProperties::builder()
        .set_compression(compression)
        .set_max_row_group_row_count(Some(rows))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), table.schema(), Some(properties)).unwrap();
    writer.write(table).unwrap();
    writer.into_inner().unwrap()
}

fn options(compression: Option<CompressionType>) -> IpcWriteOptions {
    IpcWriteOptions::default().try_with_compression(compression).unwrap()
}

fn arrow_file(table: &RecordBatch, rows: usize, compression: Option<CompressionType>) -> Vec<u8> {
    let writer =
        FileWriter::try_new_with_options(Vec::new(), &table.schema(), options(compression));
    let mut writer = writer.unwrap();
    pieces(table, rows).for_each(|piece| writer.write(&piece).unwrap());
    writer.into_inner().unwrap()
}

fn arrow_stream(table: &RecordBatch, rows: usize, compression: Option<CompressionType>) -> Vec<u8> {
    let writer =
        StreamWriter::try_new_with_options(Vec::new(), &table.schema(), options(compression));
    let mut writer = writer.unwrap();
    pieces(table, rows).for_each(|piece| writer.write(&piece).unwrap());
    writer.into_inner().unwrap()
}
