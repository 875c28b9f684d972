//! Builds gzip, zip and tar files in memory.

use std::io::Write;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};
use rawzip::{CompressionMethod, ZipArchiveWriter};

pub fn build_gzip(plain: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(plain).unwrap();
    encoder.finish().unwrap()
}

pub fn build_tar(files: &[&[u8]]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (index, file) in files.iter().enumerate() {
        let mut header = tar::Header::new_gnu();
        header.set_size(file.len() as u64);
        let name = format!("file{index}");
        builder.append_data(&mut header, name, *file).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn build_zip(files: &[&[u8]], method: CompressionMethod) -> Vec<u8> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for (index, file) in files.iter().enumerate() {
        let name = format!("file{index}");
        let builder = archive.new_file(name.as_str()).compression_method(method);
        let (mut entry, config) = builder.start().unwrap();
        let encoder: Box<dyn Write> = if method == CompressionMethod::DEFLATE {
            Box::new(DeflateEncoder::new(&mut entry, Compression::best()))
        } else {
            Box::new(&mut entry)
        };
        let mut writer = config.wrap(encoder);
        writer.write_all(file).unwrap();
        // Dropping the encoder ends its stream.
        let (encoder, descriptor) = writer.finish().unwrap();
        drop(encoder);
        entry.finish(descriptor).unwrap();
    }
    archive.finish().unwrap()
}
