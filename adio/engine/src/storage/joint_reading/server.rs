//! A node's first rank fetches the blocks that are dealt to its node, and cuts each reader's bytes out of them.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use adio_core::layout::Footprint;
use adio_core::sync::{Ticket, WorkQueue};

use super::letter::{Letter, TRAILER_LEN};
use super::turns::BLOCK;

/// Enough to hide a call's latency. More would delay the block that is needed first.
const CALLS_IN_FLIGHT: usize = 2;
/// So many blocks stay for readers that lag.
const MOST_HELD: usize = 8;
/// Readers that want more at once are not taking turns.
const MOST_BLOCKS: usize = 16;

/// Fills a buffer from an offset, and returns the count. Each reader is left to meet a failure for itself.
pub(super) type Fetch = Arc<dyn Fn(u64, &mut [u8]) -> Option<usize> + Send + Sync>;

pub(super) struct Server {
    fetch: Fetch,
    workers: WorkQueue,
    is_stopped: Arc<AtomicBool>,
    /// Oldest first.
    blocks: VecDeque<Block>,
}

struct Block {
    origin: u64,
    bytes: Arc<OnceLock<Vec<u8>>>,
    fetched: Ticket,
    /// The ranks that wait, with the numbers and the bytes of their requests.
    requests: Vec<(usize, u64, Footprint)>,
    served: u64,
}

impl Server {
    pub(super) fn new(fetch: Fetch) -> Self {
        Self { fetch, workers: WorkQueue::new(CALLS_IN_FLIGHT), is_stopped: Arc::default(), blocks: VecDeque::new() }
    }

    /// Takes a request, or returns its refusal.
    pub(super) fn accept(&mut self, rank: usize, number: u64, file: Footprint) -> Option<Letter> {
        let origin = file.bounds().start / BLOCK * BLOCK;
        let place = self.blocks.iter().position(|block| block.origin == origin).unwrap_or(self.blocks.len());
        if place == MOST_BLOCKS {
            return Some(Letter::Reply(number, Vec::new()));
        }
        if place == self.blocks.len() {
            self.blocks.push_back(self.start_fetch(origin));
        }
        self.blocks[place].requests.push((rank, number, file));
        None
    }

    /// Passes the replies that are ready to `send`, with their ranks.
    pub(super) fn answer(&mut self, mut send: impl FnMut(usize, Letter)) {
        let mut surplus = self.blocks.len().saturating_sub(MOST_HELD);
        self.blocks.retain_mut(|block| {
            if !block.fetched.is_finished() {
                return true;
            }
            let bytes = block.bytes.get().map_or(&[][..], Vec::as_slice);
            for (rank, number, file) in block.requests.drain(..) {
                block.served += file.len();
                send(rank, Letter::Reply(number, cut_out(&file, bytes, block.origin)));
            }
            let stays = block.served < BLOCK && surplus == 0;
            surplus = surplus.saturating_sub((!stays).into());
            stays
        });
    }

    /// From now on nothing is fetched, and what has not been is answered with no bytes.
    pub(super) fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
    }

    fn start_fetch(&self, origin: u64) -> Block {
        let bytes = Arc::new(OnceLock::new());
        let (fetch, is_stopped, filled) = (self.fetch.clone(), self.is_stopped.clone(), bytes.clone());
        let fetched = self.workers.spawn(move || {
            // Out of threads, this would run within a poll.
            if WorkQueue::is_worker() && !is_stopped.load(SeqCst) {
                let mut bytes = vec![0; BLOCK as usize];
                let count = fetch(origin, &mut bytes).unwrap_or(0);
                bytes.truncate(count);
                filled.get_or_init(|| bytes);
            }
            Ok(0)
        });
        Block { origin, bytes, fetched, requests: Vec::new(), served: 0 }
    }
}

/// What `block`, which holds the file's bytes from `origin` on, has of `file`.
fn cut_out(file: &Footprint, block: &[u8], origin: u64) -> Vec<u8> {
    let held = file.part(0..file.bytes_below(origin + block.len() as u64));
    let mut packed = Vec::with_capacity(held.len() as usize + TRAILER_LEN);
    held.for_each_strip(|strip| {
        for index in 0..strip.count as i64 {
            let start = ((strip.offset + index * strip.stride) as u64 - origin) as usize;
            packed.extend_from_slice(&block[start..start + strip.len as usize]);
        }
    });
    packed
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicU64;

    use adio_core::layout::Layout;

    use super::*;

    const SIZE: u64 = 40 * BLOCK + 10;

    fn server() -> (Server, Arc<AtomicU64>) {
        let fetches = Arc::new(AtomicU64::new(0));
        let counted = fetches.clone();
        let fetch = move |offset: u64, into: &mut [u8]| {
            counted.fetch_add(1, SeqCst);
            into.iter_mut().zip(0..99).for_each(|(byte, value)| *byte = value);
            Some(SIZE.saturating_sub(offset).min(BLOCK) as usize)
        };
        (Server::new(Arc::new(fetch)), fetches)
    }

    /// Asks for three runs of `len` bytes, `stride` apart.
    fn ask(server: &mut Server, offset: u64, len: u64, stride: i64) -> Vec<u8> {
        let runs = Layout::run(offset as i64, len).unwrap().repeated(3, stride).unwrap();
        assert!(server.accept(5, 7, Footprint::new(&runs).unwrap()).is_none());
        server.blocks.iter().for_each(|block| _ = block.fetched.wait());
        let mut replies = Vec::new();
        server.answer(|rank, reply| replies.push((rank, Letter::decode(reply.encode()))));
        let [(5, Some(Letter::Reply(7, packed)))] = &replies[..] else { panic!("not one reply") };
        packed.clone()
    }

    #[test]
    fn a_block_is_fetched_once_for_all_readers_and_ends_with_the_file() {
        let (mut server, fetches) = server();
        assert_eq!(ask(&mut server, 40 * BLOCK, 2, 4), [0, 1, 4, 5, 8, 9]);
        assert_eq!(ask(&mut server, 40 * BLOCK + 5, 2, 4), [5, 6, 9]);
        assert_eq!(fetches.load(SeqCst), 1);
        assert!(ask(&mut server, 41 * BLOCK, 2, 4).is_empty());
    }

    #[test]
    fn blocks_go_once_they_are_served_or_too_many() {
        let (mut server, _) = server();
        for phase in 0..2 {
            assert_eq!(server.blocks.len(), phase as usize);
            ask(&mut server, phase * 9, BLOCK / 5, (BLOCK / 4) as i64);
        }
        assert!(server.blocks.is_empty());
        (0..30).for_each(|block| _ = ask(&mut server, block * BLOCK, 2, 4));
        assert!(server.blocks.iter().map(|block| block.origin / BLOCK).eq(30 - MOST_HELD as u64..30));
    }

    #[test]
    fn requests_for_too_many_blocks_at_once_are_refused() {
        let (mut server, _) = server();
        let mut is_refused = |block: u64| {
            let run = Footprint::new(&Layout::run((block * BLOCK) as i64, 9).unwrap()).unwrap();
            server.accept(0, block, run).is_some()
        };
        assert!((0..40).chain([3]).filter(|&block| is_refused(block)).eq(MOST_BLOCKS as u64..40));
    }

    #[test]
    fn a_stopped_server_still_answers() {
        let (mut server, fetches) = server();
        server.stop();
        assert_eq!((ask(&mut server, 0, 2, 4), fetches.load(SeqCst)), (vec![], 0));
    }
}
