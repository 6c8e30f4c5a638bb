//! One collective call as a state machine. `machine` takes it through its stages, and `shuffle` moves the bytes.

mod aggregator;
mod agreement;
mod budget;
mod census;
mod chunk_io;
mod contribution;
mod local_pieces;
mod machine;
mod mailbox;
mod negotiation;
mod protocol;
mod relay;
mod remote_pieces;
mod schedule;
mod sender;
mod shuffle;

pub use agreement::{Agreement, AgreementStep};
pub use chunk_io::ChunkIo;
pub use contribution::Contribution;
pub use machine::{Exchange, Outcome};
pub use negotiation::{CollectiveCall, CommRank, Preference};
pub use protocol::{ExchangeAction, ExchangeEvent, Packet, Tag};
