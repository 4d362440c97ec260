//! A domain in Redis. Each record is a hash, with its segments' pieces as its other fields. One
//! transaction changes it, and the server removes it when its lifetime ends.

use std::time::{Duration, UNIX_EPOCH};

use arrow_buffer::{Buffer, MutableBuffer};
use percent_encoding::percent_decode_str;
use redis::{Client, Connection, ConnectionLike, RedisResult, cmd, pipe};
use spelter_table::Result;

use super::check_name;
use super::folder::escaped;
use super::shelf::{Change, Key, Kind, Shelf};
use crate::idle::Idle;
use crate::server::ServerUrl;

const RECORD: &str = "record";
/// The server refuses a value of over 512 MB, and serves no one else while it sends one.
const PIECE_BYTES: usize = 8 << 20;
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);
const TIME_TO_ANSWER: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub struct Redis {
    url: ServerUrl,
    /// Escaped.
    domain: String,
    idle: Idle<Connection>,
}

impl Redis {
    pub fn at(url: &str) -> Result<Redis> {
        let mut url = ServerUrl::parse(url)?;
        let domain = url.take("domain").unwrap_or_else(|| "default".into());
        check_name(&domain)?;
        // The driver would ignore another, such as one that asks for TLS.
        if url.with_secrets().contains(['?', '#']) {
            return Err(
                url.failure("the only option is `domain`; a URL that begins rediss:// has TLS")
            );
        }
        Ok(Redis { url, domain: escaped(&domain), idle: Idle::default() })
    }

    fn with<T>(&self, work: impl FnOnce(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let connect = || {
            let link = Client::open(self.url.with_secrets())?
                .get_connection_with_timeout(TIME_TO_CONNECT)?;
            link.set_read_timeout(Some(TIME_TO_ANSWER))?;
            link.set_write_timeout(Some(TIME_TO_ANSWER)).map(|()| link)
        };
        let idle = self.idle.take().and_then(|mut it| it.check_connection().then_some(it));
        let mut link = idle.map_or_else(connect, Ok).map_err(|why| self.url.failure(why))?;
        work(&mut link).inspect(|_| self.idle.keep(link)).map_err(|why| self.url.failure(why))
    }

    fn hash(&self, (kind, name): Key) -> String {
        format!("spelter:{}:{}:{}", self.domain, kind.noun(), escaped(name))
    }
}

/// The pieces of a segment. The last is shorter than the others, and may be empty.
fn field(id: &str, piece: usize) -> String {
    format!("{id}:{piece}")
}

impl Shelf for Redis {
    fn url(&self) -> String {
        format!("{}?domain={}", self.url.place, self.domain)
    }

    fn names(&self, kind: Kind) -> Result<Vec<String>> {
        let (start, mut scan) = (self.hash((kind, "")), cmd("SCAN"));
        scan.cursor_arg(0).arg("MATCH").arg(format!("{start}*")).arg("COUNT").arg(1000);
        let mut keys: Vec<String> = self.with(|link| scan.iter(link)?.collect())?;
        // A scan may give a key twice.
        keys.sort();
        keys.dedup();
        Ok(keys
            .iter()
            .map(|it| percent_decode_str(&it[start.len()..]).decode_utf8_lossy().into())
            .collect())
    }

    fn record(&self, key: Key) -> Result<Option<Vec<u8>>> {
        self.with(|link| cmd("HGET").arg(self.hash(key)).arg(RECORD).query(link))
    }

    fn segment(&self, key: Key, id: &str) -> Result<Option<Buffer>> {
        self.with(|link| {
            let mut whole = MutableBuffer::new(0);
            loop {
                let field = field(id, whole.len() / PIECE_BYTES);
                let piece: Option<Vec<u8>> =
                    cmd("HGET").arg(self.hash(key)).arg(field).query(link)?;
                let Some(piece) = piece else { return Ok(None) };
                whole.extend_from_slice(&piece);
                if piece.len() < PIECE_BYTES {
                    return Ok(Some(whole.into()));
                }
            }
        })
    }

    fn swap(&self, key: Key, expected: Option<&[u8]>, change: Option<&Change>) -> Result<bool> {
        let hash = self.hash(key);
        self.with(|link| {
            let mut look = pipe();
            look.cmd("WATCH").arg(&hash).ignore().hget(&hash, RECORD).hkeys(&hash);
            let (found, fields): (Option<Vec<u8>>, Vec<String>) = look.query(link)?;
            if found.as_deref() != expected {
                return cmd("UNWATCH").exec(link).map(|()| false);
            }
            let mut steps = pipe();
            match change {
                None => _ = steps.del(&hash),
                Some(Change { record, kept, added, ends }) => {
                    for (id, bytes) in added.iter() {
                        for piece in 0..=bytes.len() / PIECE_BYTES {
                            let rest = &bytes[piece * PIECE_BYTES..];
                            steps.hset(
                                &hash,
                                field(id, piece),
                                &rest[..rest.len().min(PIECE_BYTES)],
                            );
                        }
                    }
                    steps.hset(&hash, RECORD, record);
                    let is_dropped = |it: &&String| {
                        it.split_once(':').is_some_and(|it| kept.iter().all(|id| id != it.0))
                    };
                    fields.iter().filter(is_dropped).for_each(|it| _ = steps.hdel(&hash, it));
                    match ends.and_then(|it| it.duration_since(UNIX_EPOCH).ok()) {
                        Some(at) => steps.pexpire_at(&hash, at.as_millis() as i64),
                        None => steps.persist(&hash),
                    };
                }
            }
            Ok(steps.atomic().query::<redis::Value>(link)? != redis::Value::Nil)
        })
    }
}
