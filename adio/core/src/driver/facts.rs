//! What a driver states of a file and its store, and how the ranks find the weakest of theirs.

/// What is true of an open file. The defaults assume nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Facts {
    /// The name of the driver that reaches the file.
    pub driver: String,
    /// The device and the inode number, or two numbers that stand for them, where the file has any.
    pub inode: Option<(u64, u64)>,
    /// How the file is spread over storage targets.
    pub stripes: Option<Stripes>,
    /// The target of the first stripe, if this open has chosen it.
    pub first_target: Option<u16>,
    /// Whom [`Handle::with_lock`](super::Handle::with_lock) excludes.
    pub locks: LockScope,
    /// Every write through this handle takes a lock, so a locked read-modify-write harms no neighbour.
    pub writes_lock: bool,
    /// The file lives in this machine's page cache. Only the default [`Handle::capabilities`](super::Handle::capabilities) go by this.
    pub local: bool,
}

/// What a store can do, one thing in each field. The ranks of a file compare theirs, and go by the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// [`Handle::map`](super::Handle::map) is worth trying.
    pub mappable: bool,
    /// A call costs no more than copying a few pages.
    pub cheap_calls: bool,
    /// A write that has returned may still fail, which only a sync or close reveals.
    pub late_errors: bool,
    /// The file lies on this machine's own storage.
    pub node_local: bool,
    /// A write that has returned shows on every node, without [`Handle::publish`](super::Handle::publish) and [`Handle::refresh`](super::Handle::refresh).
    pub coherent: bool,
    /// The client needs a lock around every access, as that of NFS does.
    pub needs_locks: bool,
    /// Whom [`Handle::with_lock`](super::Handle::with_lock) excludes.
    pub locks: LockScope,
    /// Every writer shows itself by a lease, so [`Handle::read_modify_write`](super::Handle::read_modify_write) can wait until there is none.
    pub leases_writes: bool,
    /// Calls from several threads overlap, and none waits for a lock that another thread holds.
    pub parallel_calls: bool,
    /// One [`Handle::sync`](super::Handle::sync) serves the writes of all this node's processes.
    pub sync_covers_node: bool,
    /// A [`Handle::alias`](super::Handle::alias) still leads to the file after another node has renamed or deleted it.
    pub alias_outlasts_name: bool,
    /// The server keeps writes in memory until a [`Handle::sync`](super::Handle::sync), and any node's serves those of all.
    pub sync_starts_writeback: bool,
    /// The size of call that the store prefers; at least 1.
    pub block_size: u64,
}

impl Capabilities {
    #[doc(hidden)]
    pub const WORDS: usize = 13;

    /// All that follows from `facts`. Whatever they leave open is taken at its weakest.
    pub fn implied_by(facts: &Facts) -> Self {
        let Facts { local, locks, writes_lock, .. } = *facts;
        Self {
            mappable: local,
            cheap_calls: local,
            late_errors: !local,
            node_local: local,
            coherent: local,
            needs_locks: false,
            locks,
            leases_writes: false,
            parallel_calls: !local && !writes_lock,
            sync_covers_node: false,
            alias_outlasts_name: false,
            sync_starts_writeback: false,
            block_size: 1,
        }
    }

    /// The same store for a job whose every process uses this node's client.
    #[must_use]
    pub fn for_one_node(self) -> Self {
        let locks = if self.locks == LockScope::None { LockScope::None } else { LockScope::Global };
        Self { coherent: true, locks, leases_writes: self.sees_all_writers(), ..self }
    }

    /// Whether the leases of writers on any node, of any job, show here.
    pub fn sees_all_writers(self) -> bool {
        self.leases_writes && self.locks == LockScope::Global
    }

    /// The same store behind a layer that has to see every transfer, and makes each take longer.
    #[must_use]
    pub fn by_slow_calls(self) -> Self {
        Self { mappable: false, cheap_calls: false, leases_writes: false, parallel_calls: false, ..self }
    }

    /// Words that grow with weakness, so that their maximum over the ranks describes the weakest.
    #[doc(hidden)]
    pub fn to_weaknesses(self) -> [u64; Self::WORDS] {
        let strengths = [self.mappable, self.cheap_calls, self.node_local, self.coherent, self.sync_covers_node];
        let [a, b, c, d, e] = strengths.map(|strength| u64::from(!strength));
        let [f, g, h, i] =
            [self.late_errors, self.needs_locks, !self.leases_writes, !self.parallel_calls].map(u64::from);
        [
            a,
            b,
            c,
            d,
            e,
            f,
            g,
            h,
            i,
            u64::from(!self.alias_outlasts_name),
            u64::from(!self.sync_starts_writeback),
            LockScope::Global as u64 - self.locks as u64,
            self.block_size,
        ]
    }

    /// The inverse of [`to_weaknesses`](Self::to_weaknesses).
    #[doc(hidden)]
    pub fn from_weaknesses([flags @ .., frail_alias, own_writeback, locks, block_size]: [u64; Self::WORDS]) -> Self {
        let [unmappable, dear_calls, remote, incoherent, own_syncs, late_errors, needs_locks, no_leases, serial_calls] =
            flags.map(|flag| flag != 0);
        Self {
            mappable: !unmappable,
            cheap_calls: !dear_calls,
            late_errors,
            node_local: !remote,
            coherent: !incoherent,
            needs_locks,
            locks: [LockScope::Global, LockScope::Node].get(locks as usize).copied().unwrap_or(LockScope::None),
            leases_writes: !no_leases,
            parallel_calls: !serial_calls,
            sync_covers_node: !own_syncs,
            alias_outlasts_name: frail_alias == 0,
            sync_starts_writeback: own_writeback == 0,
            block_size,
        }
    }
}

/// The layout of a striped file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stripes {
    /// Bytes in a stripe; not zero.
    pub size: u64,
    /// Targets that the stripes are dealt to; not zero.
    pub count: u32,
}

/// How far a lock reaches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LockScope {
    /// There are no locks.
    #[default]
    None,
    /// The processes of one node.
    Node,
    /// Every process that can see the file.
    Global,
}

impl LockScope {
    /// Whether locks exclude every process of a job on that many nodes.
    pub fn spans(self, nodes: usize) -> bool {
        self == Self::Global || (self == Self::Node && nodes == 1)
    }
}
