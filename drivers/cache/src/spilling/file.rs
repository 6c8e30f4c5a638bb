//! The spill on the store, and the list of its extents on the node. Neither is kept open.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use adio_core::{Direction, Error, ErrorKind, Result};

use crate::journal::extent::{EXTENT_BYTES, Extent};
use crate::journal::format::Header;
use crate::journal::index::Index;
use crate::journal::record::Record;
use crate::marking::site::{create_in, hidden_folder, is_gone, spill_name};
use crate::storage::folder::{CacheDir, JournalFile};
use crate::storage::local_file::{LocalFile, damage_shown_by};
use crate::storage::logs::SPILLED;
use crate::storage::watch::FileWatch;

pub type SpillFile = LocalFile<Box<File>>;

/// Extents in memory.
#[derive(Default)]
pub struct Loaded {
    /// Its records have the numbers of their extents, and their places in `data`.
    pub index: Index,
    pub data: Vec<u8>,
}

pub struct Spill {
    dir: CacheDir,
    /// Where the global file was when the cache was made.
    first_folder: PathBuf,
    /// Finds that folder after a rename.
    watch: Option<Arc<FileWatch>>,
    inode: u64,
    token: u64,
}

impl Spill {
    /// That of the cache in `dir`, whose `header` has the path as it was written.
    pub fn new(dir: &CacheDir, header: &Header, inode: u64) -> Self {
        let first_folder = header.path.parent().unwrap_or(&header.path).to_owned();
        Self { dir: dir.clone(), first_folder, watch: None, inode, token: header.token }
    }

    /// Lets it be found beside the file of `watch` too.
    pub fn watching(self, watch: Arc<FileWatch>) -> Self {
        Self { watch: Some(watch), ..self }
    }

    /// The same for the file that is now at `path`.
    pub fn following(self, path: &Path) -> Self {
        let watch = self.dir.has_extents().then(|| FileWatch::new(path).ok()).flatten();
        Self { watch: watch.map(Arc::new), ..self }
    }

    /// The extents with those `numbers`; `None` for each whose block is damaged.
    pub fn list(&self, numbers: Range<u64>) -> io::Result<Vec<Option<Extent>>> {
        let mut blocks = vec![0; (numbers.end - numbers.start) as usize * EXTENT_BYTES];
        if !blocks.is_empty() {
            self.dir.local(&self.dir.open_extents(false)?).read_at(place_in_list(numbers.start), &mut blocks)?;
        }
        let decode = |(number, block)| Extent::decode(block).filter(|extent| extent.number == number);
        Ok(numbers.zip(blocks.chunks(EXTENT_BYTES)).map(decode).collect())
    }

    /// Adds consecutive `extents` to the list, durably.
    pub fn enlist(&self, extents: &[Extent]) -> io::Result<()> {
        let (list, blocks): (_, Vec<_>) =
            (self.dir.open_extents(false)?, extents.iter().flat_map(Extent::encode).collect());
        let list = self.dir.local(&list);
        list.write_at(place_in_list(extents.first().map_or(0, |first| first.number)), &blocks)
            .and_then(|()| list.sync())
    }

    /// Opens a spill that has extents, to change it.
    pub fn reopen(&self) -> io::Result<SpillFile> {
        self.open(File::options().write(true))
    }

    /// Makes an empty spill.
    pub fn create(&self) -> io::Result<SpillFile> {
        // First, since the list is what tells a later removal to look on the store.
        self.dir.open_extents(true)?;
        self.dir.folder.faults().check(Direction::Write)?;
        let mut options = File::options();
        options.write(true).create(true).truncate(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let [first, present] = self.folders();
        let folder = if self.first_folder.is_dir() { first } else { present };
        create_in(&folder, &spill_name(self.token), &options).map(|file| self.dir.local(Box::new(file)))
    }

    /// Reads and checks `extents`, which are in the order of their numbers.
    pub fn load(&self, extents: &[Extent]) -> Result<Loaded> {
        let (mut loaded, mut file) = (Loaded::default(), None);
        loaded.data.reserve_exact(extents.iter().map(Extent::body_len).sum());
        for neighbours in extents.chunk_by(|one, next| one.body.end == next.body.start) {
            let (first, start) = (&neighbours[0], loaded.data.len());
            loaded.data.resize(start + neighbours.iter().map(Extent::body_len).sum::<usize>(), 0);
            let mut read = || {
                let opened = file.take().map_or_else(|| self.open(File::options().read(true)), Ok)?;
                file.insert(opened).read_at(first.body.start, &mut loaded.data[start..])
            };
            read().map_err(|cause| match damage_shown_by(&cause) {
                Some(how) => self.damaged(first, how),
                None => Error::system(format_args!("read cached bytes {:?} from the spill", first.bounds), cause),
            })?;
            for extent in neighbours {
                let mut place = start as u64 + (extent.body.start - first.body.start);
                let body = &loaded.data[place as usize..][..extent.body_len()];
                let patterns = extent.patterns_in(body).ok_or_else(|| self.damaged(extent, "damaged"))?;
                loaded.index.extend(patterns.into_iter().map(|pattern| {
                    let (sequence, slack) = (extent.number, Default::default());
                    let record = Record { sequence, pattern, log: SPILLED, place, slack, checksum: 0 };
                    place = record.place_after();
                    record
                }));
            }
        }
        Ok(loaded)
    }

    /// Removes the spill and its list, if there are any. No extent may be pending.
    pub fn remove(&self) -> io::Result<()> {
        if !self.dir.has_extents() {
            return Ok(());
        }
        self.dir.folder.faults().check(Direction::Write)?;
        for folder in self.folders() {
            match fs::remove_file(folder.join(spill_name(self.token))) {
                Err(cause) if !is_gone(&cause) => return Err(cause),
                // It stays while it has marks, or other nodes' spills.
                _ => drop(fs::remove_dir(folder)),
            }
        }
        self.dir.remove_extents()
    }

    /// The same, and then the cache of that `journal`: without its list, nothing would lead to the spill.
    pub fn remove_with_cache(&self, journal: &JournalFile) -> io::Result<()> {
        self.remove().and_then(|()| self.dir.remove(Some(journal)))
    }

    fn open(&self, options: &mut fs::OpenOptions) -> io::Result<SpillFile> {
        self.dir.folder.faults().check(Direction::Read)?;
        options.custom_flags(libc::O_NOFOLLOW);
        let ([first, present], name) = (self.folders(), spill_name(self.token));
        let opened = match options.open(first.join(&name)) {
            Err(cause) if is_gone(&cause) => options.open(present.join(name)),
            opened => opened,
        };
        opened.map(|file| self.dir.local(Box::new(file)))
    }

    /// The hidden folders that it may lie in.
    fn folders(&self) -> [PathBuf; 2] {
        let present = self.watch.as_ref().and_then(|watch| watch.present_folder());
        [&self.first_folder, present.as_ref().unwrap_or(&self.first_folder)].map(|it| hidden_folder(it, self.inode))
    }

    fn damaged(&self, Extent { bounds, .. }: &Extent, how: &str) -> Error {
        let name = hidden_folder(Path::new(""), self.inode).join(spill_name(self.token));
        Error::new(ErrorKind::Io, format_args!("cached bytes {bounds:?} are {how} in {}", name.display()))
    }
}

pub fn place_in_list(number: u64) -> u64 {
    number * EXTENT_BYTES as u64
}
