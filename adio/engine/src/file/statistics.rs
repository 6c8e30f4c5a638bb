//! A file's statistics, while it is open.

use adio_core::Result;
use adio_core::stats::Statistics;

use super::state::File;
use crate::comm::Routine;

impl File {
    /// Collective. All ranks' figures so far, if any rank keeps them.
    pub fn statistics(&self) -> Result<Option<Statistics>> {
        self.call_as(Routine::Statistics, || {
            // Messages alone would let a rank pass, whatever the others are doing.
            self.unite(Ok(()))?;
            let mine = self.stats.to_bytes();
            let all = match self.comm.others() {
                Some(peers) => peers.collect(mine),
                None => Some(vec![mine]),
            };
            Ok(self.comm.broadcast(all.and_then(|all| Statistics::of(&all))))
        })
    }
}
