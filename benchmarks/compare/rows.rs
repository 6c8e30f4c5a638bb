//! What is measured, and the speedup over the fastest peer that each figure has to reach.

use adio_tests::Store;

/// The most that adio may add to a rank's peak memory.
pub const EXTRA_MIB_LIMIT: f64 = 48.0;

/// A library between the yardstick and MPI-IO.
#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    PnetCdf,
    Hdf5,
}

impl Client {
    /// Its file in `yardstick/clients/`.
    pub fn name(self) -> &'static str {
        match self {
            Self::PnetCdf => "pnetcdf",
            Self::Hdf5 => "hdf5",
        }
    }
}

/// One run of the yardstick.
#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    /// The drill and the pattern, then any options.
    pub arguments: &'static str,
    pub targets: &'static [(&'static str, f64)],
    pub mib: u32,
    pub ranks: usize,
    /// Only MPICH can pretend that one machine is two nodes.
    pub two_nodes: bool,
    /// On a mount of 100 MiB/s and 0.5 ms a call, in place of the local disk.
    pub slow_store: bool,
    /// The only peer is adio's own host: the row shows what loading the library costs.
    pub against_host: bool,
    /// The targets are the most that adio's time may be over the floor's, and not speedups.
    pub against_floor: bool,
    /// On the nodes of a cluster with this store.
    pub cluster: Option<Store>,
    pub client: Option<Client>,
    pub progress_thread: bool,
    /// A hint that only ROMIO gets.
    pub romio_hint: Option<&'static str>,
}

pub const fn row(name: &'static str, arguments: &'static str, targets: &'static [(&'static str, f64)]) -> Row {
    Row {
        name,
        arguments,
        targets,
        mib: 256,
        ranks: 2,
        two_nodes: false,
        slow_store: false,
        against_host: false,
        against_floor: false,
        cluster: None,
        client: None,
        progress_thread: false,
        romio_hint: None,
    }
}

impl Row {
    pub const fn mib(self, mib: u32) -> Self {
        Self { mib, ..self }
    }

    const fn ranks(self, ranks: usize) -> Self {
        Self { ranks, ..self }
    }

    const fn on_two_nodes(self) -> Self {
        Self { two_nodes: true, ..self }
    }

    const fn on_slow_store(self) -> Self {
        Self { slow_store: true, mib: 64, ..self }
    }

    const fn against_host(self) -> Self {
        Self { against_host: true, mib: 2, ..self }
    }

    pub const fn against_floor(self) -> Self {
        Self { against_floor: true, ..self }
    }

    pub const fn through(self, client: Client) -> Self {
        Self { client: Some(client), ..self }
    }

    pub const fn with_progress_thread(self) -> Self {
        Self { progress_thread: true, ..self }
    }

    pub const fn romio_hint(self, hint: &'static str) -> Self {
        Self { romio_hint: Some(hint), ..self }
    }

    /// The name, after the store's if the row runs on a cluster.
    pub fn label(&self) -> String {
        self.cluster.map_or(self.name.into(), |store| format!("{} {}", store.name(), self.name))
    }

    pub fn seconds_limit(&self) -> u32 {
        20.max(self.mib / 16)
    }

    /// Whether a run takes so long that two rounds have to do.
    pub fn is_long(&self) -> bool {
        self.slow_store || self.mib > 1024
    }
}

pub const AHEAD: &[(&str, f64)] = &[("write", 1.0), ("read", 1.0)];

pub const ROWS: &[Row] = &[
    row("contig", "collective contiguous", &[("write", 0.9), ("read", 0.9)]),
    row("block3d", "collective block3d", &[("write", 2.0), ("read", 2.0)]),
    row("fine", "collective strided run=64", &[("write", 6.0), ("read", 6.0)]),
    row("irregular", "collective irregular", &[("write", 3.0), ("read", 3.0)]),
    row("independent", "independent strided run=4096", &[("write", 1.5), ("read", 0.9)]),
    row("iwrite", "iwrites strided run=4096", &[("write", 2.0)]),
    row("overlap", "overlap block3d compute=0.5", &[("blocked", 20.0)]),
    row("open", "open contiguous", &[("total", 0.5)]).mib(2),
    row("nodes-block3d", "collective block3d", &[("write", 1.2), ("read", 1.2)]).on_two_nodes(),
    row("nodes-fine", "collective strided run=64", &[("write", 4.0), ("read", 3.0)]).on_two_nodes(),
    row("slow-fine", "collective strided run=64", &[("write", 1.1), ("read", 1.1)]).on_slow_store(),
    row("slow-iwrite", "overlap-independent contiguous", &[("blocked", 1.0)]).on_slow_store(),
    row("slow-overlap", "overlap block3d", &[("blocked", 20.0)]).on_slow_store(),
    row("slow-cache", "checkpoints-late block3d files=3 adio_cache=enable", &[("blocked", 15.0)]).on_slow_store(),
    row(
        "slow-deferred",
        "checkpoints block3d files=3 adio_cache=enable adio_cache_close=deferred",
        &[("blocked", 15.0)],
    )
    .on_slow_store(),
    row(
        "slow-drain",
        "checkpoints block3d files=3 compute=0 adio_cache=enable adio_cache_close=deferred adio_cache_size=33554432",
        &[("total", 1.0)],
    )
    .on_slow_store(),
    row("slow-iwrites", "iwrites contiguous run=4096", &[("write", 1.0)]).on_slow_store().mib(16),
    row("runs-8", "collective strided run=8", AHEAD).mib(64),
    row("runs-24", "collective strided run=24", AHEAD),
    row("runs-96", "collective strided run=96", AHEAD),
    row("3-ranks-block3d", "collective block3d", AHEAD).ranks(3),
    row("3-ranks-fine", "collective strided run=64", AHEAD).ranks(3),
    row("ghost-cells", "collective ghost", AHEAD),
    row("structs", "collective structs", AHEAD),
    row("deep", "collective deep", AHEAD),
    row("ragged", "collective ragged", AHEAD),
    row("small-calls", "collective strided run=256 calls=4096", AHEAD).mib(32),
    row("flash", "collective flash", AHEAD).mib(64),
    row("btio", "collective btio calls=20", AHEAD),
    row("sparse", "collective sparse", AHEAD),
    row("block3d-x10", "collective block3d", &[("write", 2.0), ("read", 2.0)]).mib(2560),
    row("fine-x10", "collective strided run=64", &[("write", 6.0), ("read", 6.0)]).mib(2560),
    row("ping-pong", "ping-pong block3d", &[("million", 0.98)]).against_host(),
    row("ping-pong-used", "ping-pong-after-request block3d", &[("million", 0.98)]).against_host(),
    row("idle", "idle block3d adio_cache=enable", &[("cpu", 1.0)]).against_host(),
];
