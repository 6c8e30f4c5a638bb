//! A file's hints: those in effect, and changes to them.

use std::sync::Arc;

use adio_core::Result;
use adio_core::hints::{self, Count, Hint, Hints, Scope, Setting, Size, Toggle, Withheld, reports, site};

use super::state::File;
use crate::comm::Routine;

impl File {
    /// Every hint with the value that is in effect, and the file's name.
    pub fn info(&self) -> Vec<Setting> {
        let mut info = self.hints_in_effect().settings();
        reports::mark(&mut info, &self.given);
        info.push(("filename".into(), self.name.to_string_lossy().into_owned()));
        info
    }

    /// Collective. Rank 0's hints count.
    pub fn set_info(&self, hints: &[Setting]) -> Result<()> {
        self.call_as(Routine::SetInfo, || {
            // A broadcast alone would let rank 0 pass, whatever the others are doing.
            self.unite(Ok(()))?;
            self.update_hints(hints);
            Ok(())
        })
    }

    /// Collective.
    pub(super) fn update_hints(&self, program: &[Setting]) {
        let settings = self.settings();
        let mut hints = Hints::clone(&settings.hints);
        if self.comm.place.is_first() {
            site::update(&mut hints, &self.name, program);
        }
        let hints = self.comm.broadcast(hints);
        *self.settings.lock() = Arc::new(settings.with_hints(hints, &self.storage));
        *self.batcher.lock() = None;
        if self.comm.place.is_first() {
            site::report_update(&self.name, program, || self.hints_in_effect().settings());
        }
    }

    pub(super) fn report_hints(&self, program: &[Setting]) {
        if self.comm.place.is_first() {
            site::report(&self.name, program, || self.hints_in_effect().settings());
        }
    }

    pub(super) fn hints_in_effect(&self) -> Hints {
        let (settings, stripes) = (self.settings(), self.storage.facts.stripes);
        let mut hints = Hints::clone(&settings.hints);
        hints.cb_buffer_size = Some(Size(settings.plan.rounds.buffer_size()));
        for toggle in [&mut hints.romio_cb_read, &mut hints.romio_cb_write] {
            if settings.hints.romio_no_indep_rw && *toggle == Toggle::Disable {
                *toggle = Toggle::Enable;
            }
        }
        hints.cb_nodes = Some(Count(settings.plan.aggregators.ranks.len() as u64));
        // File domains follow a unit that is made of whole chunks, or of which a chunk is made.
        let chunk = settings.plan.rounds.chunk;
        let followed = hints.striping_unit.filter(|unit| unit.0.is_multiple_of(chunk) || chunk.is_multiple_of(unit.0));
        hints.striping_unit = stripes.map(|stripes| Size(stripes.size)).or(followed);
        hints.striping_factor = stripes.map(|stripes| Count(stripes.count.into()));
        let on_lustre = stripes.filter(|_| self.storage.facts.driver == "lustre");
        hints.overstriping_factor.take_if(|asked| on_lustre.is_none_or(|stripes| asked.0 != u64::from(stripes.count)));
        hints.romio_lustre_cb_lock_ahead_read &= on_lustre.is_some();
        hints.romio_lustre_cb_lock_ahead_write &= on_lustre.is_some();
        self.storage.describe(&mut hints, false);
        hints
    }

    /// The features that were asked for at the open, and are off on some node.
    pub(super) fn withheld(&self) -> Vec<Withheld> {
        let mut in_effect = self.hints_in_effect();
        self.storage.describe(&mut in_effect, true);
        let mut off = hints::withheld(&self.asked, &in_effect);
        // The program itself may have changed the others since.
        let is_fixed = |name| Hint::named(name).is_some_and(|hint| hint.scope == Scope::Open);
        off.retain(|feature| is_fixed(feature.hint) || !self.storage.is_one_file);
        off
    }
}
