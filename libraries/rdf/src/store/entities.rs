//! A bound on XML's entities. The parser expands them without one, so that a few lines which nest
//! them would take all memory.

use std::io::{BufReader, Read};

use quick_xml::events::Event;
use rustc_hash::FxHashMap;

const MOST_BYTES: usize = 4096;

/// Gives the byte by which an entity has grown too long, and why. Other flaws are the parser's to find.
pub fn check(text: impl Read) -> Result<(), (u64, String)> {
    let mut reader = quick_xml::Reader::from_reader(BufReader::new(text));
    let (mut buffer, mut lengths) = (Vec::new(), FxHashMap::<String, usize>::default());
    loop {
        buffer.clear();
        let declarations = match reader.read_event_into(&mut buffer) {
            Ok(Event::DocType(declarations)) => declarations,
            Ok(Event::Eof) | Err(_) => return Ok(()),
            Ok(_) => continue,
        };
        for declaration in String::from_utf8_lossy(&declarations).split("<!ENTITY").skip(1) {
            let mut parts = declaration.split('"');
            let name = parts.next().unwrap_or_default().trim().trim_start_matches('%').trim();
            let value = parts.next().unwrap_or_default();
            let inner =
                value.split('&').skip(1).filter_map(|it| lengths.get(it.split_once(';')?.0));
            let length = value.len() + inner.sum::<usize>();
            if length > MOST_BYTES {
                let why = format!("the entity `{name}` stands for more than {MOST_BYTES} bytes");
                return Err((reader.buffer_position(), why));
            }
            lengths.insert(name.to_owned(), length);
        }
    }
}
