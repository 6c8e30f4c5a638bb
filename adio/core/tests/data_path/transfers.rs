use adio_core::access::Access;
use adio_core::hints::{Hints, Scope};
use adio_core::independent::transfer;
use adio_core::layout::{Footprint, Layout};
use adio_core::memory::Buffer;
use adio_core::{Direction, ErrorKind, MIB, Result};
use proptest::prelude::*;
use proptest::sample::select;

use crate::model::{Cut, Model, Type, bounds, noise, seeded};
use crate::store::{Call, Kind, Store};

const READABLE: [Kind; 6] =
    [Kind::Remote, Kind::Locking, Kind::Local, Kind::LocalLocking, Kind::Unmappable, Kind::Faulting];

fn hints(sieve: &str, buffer: &str) -> Hints {
    let mut hints = Hints::default();
    let settings = [
        ("romio_ds_read", sieve),
        ("romio_ds_write", sieve),
        ("ind_rd_buffer_size", buffer),
        ("ind_wr_buffer_size", buffer),
    ];
    settings.iter().for_each(|(key, value)| hints.set(key, value, Scope::Open).unwrap());
    hints
}

fn any_hints() -> impl Strategy<Value = Hints> {
    let (sieve, buffer) = (select(&["automatic", "enable", "disable"]), select(&["256", "1000", "4M"]));
    (sieve, buffer).prop_map(|(sieve, buffer)| hints(sieve, buffer))
}

/// A part of a filetype, and as many bytes of an array of some memory type.
#[derive(Debug)]
struct Case {
    filetype: Type,
    /// Spreads the filetype's copies over several buffers and clusters.
    gap: i64,
    cut: Cut,
    memory_type: Type,
}

impl Case {
    fn any() -> impl Strategy<Value = Self> {
        let memory_type = prop_oneof![4 => Type::ordered(), 1 => (1000..3000u64).prop_map(Type::Run)];
        (Type::any(), select(&[0, 9, 20_000]), Cut::any(), memory_type)
            .prop_map(|(filetype, gap, cut, memory_type)| Self { filetype, gap, cut, memory_type })
    }

    /// The access, and each data byte's places in the file and in `memory`, which is filled here.
    fn access(&self, direction: Direction, memory: &mut Vec<u8>) -> (Access, Vec<(usize, usize)>) {
        let file = Type::Repeat(3, self.gap, self.filetype.clone().into()).model().at(5);
        let (data, offsets) = self.cut.of(&file.offsets);
        let element = Some(self.memory_type.model().at(0)).filter(|element| !element.offsets.is_empty());
        let element = element.unwrap_or_else(|| Type::Run(1).model());
        let count = data.end.div_ceil(element.layout.size());
        let array = element.repeated(count, element.span() + element.span() % 3);
        *memory = noise(2, array.span() as usize);
        let places = offsets.iter().zip(&array.offsets[data.start as usize..]);
        let places = places.map(|(&file, &memory)| (file as usize, memory as usize)).collect();
        // SAFETY: the tests keep `memory` alive, and look at it only before and after the transfer.
        let memory = unsafe { Buffer::new(memory.as_mut_ptr(), array.layout) }.part(data.clone());
        (Access { direction, file: Footprint::new(&file.layout).unwrap().part(data), memory }, places)
    }
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_read_stops_at_the_end_of_the_file(
        case in Case::any(), kind in select(&READABLE), hints in any_hints(), percent in 0..200u64,
    ) {
        let mut memory = Vec::new();
        let (access, places) = case.access(Direction::Read, &mut memory);
        let contents = noise(1, (access.file.bounds().end * percent / 100) as usize);
        let mut expected = memory.clone();
        let inside = places.iter().take_while(|(file, _)| *file < contents.len());
        inside.clone().for_each(|&(file, memory)| expected[memory] = contents[file]);

        let store = Store::new(kind, contents.clone());
        prop_assert_eq!(transfer(&store, &access, &hints).unwrap(), inside.count() as u64);
        prop_assert!(memory == expected && *store.bytes.lock() == contents);
    }

    #[test]
    fn a_write_changes_only_its_own_bytes(
        case in Case::any(), kind in prop_oneof![6 => select(&READABLE), 1 => Just(Kind::LockingWriteOnly)],
        hints in any_hints(), percent in 0..200u64,
    ) {
        let mut memory = Vec::new();
        let (access, places) = case.access(Direction::Write, &mut memory);
        let mut expected = noise(1, (access.file.bounds().end * percent / 100) as usize);
        let store = Store::new(kind, expected.clone());
        prop_assert_eq!(transfer(&store, &access, &hints).unwrap(), places.len() as u64);

        let written = store.bytes.into_inner();
        expected.resize(expected.len().max(access.file.bounds().end as usize), 0);
        prop_assert_eq!(written.len(), expected.len());
        let mut is_own = vec![false; expected.len()];
        for &(file, at) in &places {
            // Of the data bytes that share a place, any may win.
            if !is_own[file] || memory[at] == written[file] {
                expected[file] = memory[at];
            }
            is_own[file] = true;
        }
        prop_assert!(written == expected);
        for call in store.calls.into_inner() {
            match call {
                Call::Write(range) => prop_assert!(range.into_iter().all(|at| is_own[at as usize])),
                Call::LockedWrite(_) => prop_assert!(hints.romio_ds_write != adio_core::hints::Toggle::Disable),
                Call::Read(_) | Call::Map(_) => {}
            }
        }
    }
}

fn strided(offset: u64, len: u64, count: u64, stride: u64) -> Result<Layout> {
    Layout::run(offset as i64, len)?.repeated(count, stride as i64)
}

/// Moves `memory` through `layout`; returns the count and the calls that it took.
fn carry(
    store: &Store,
    direction: Direction,
    layout: &Layout,
    memory: &mut [u8],
    hints: &Hints,
) -> (Result<u64>, Vec<Call>) {
    // SAFETY: `memory` is borrowed until the transfer has ended.
    let memory = unsafe { Buffer::new(memory.as_mut_ptr(), Layout::run(0, memory.len() as u64).unwrap()) };
    let moved = transfer(store, &Access { direction, file: Footprint::new(layout).unwrap(), memory }, hints);
    (moved, std::mem::take(&mut store.calls.lock()))
}

fn calls(kind: Kind, direction: Direction, layout: Result<Layout>, hints: &Hints) -> Vec<Call> {
    let layout = layout.unwrap();
    let store = Store::new(kind, vec![0; layout.bounds().end as usize]);
    let (moved, calls) = carry(&store, direction, &layout, &mut vec![0; layout.size() as usize], hints);
    assert_eq!(moved.unwrap(), layout.size());
    calls
}

#[test]
fn windows_are_aligned_and_a_write_leaves_out_their_large_holes() {
    let layout = Layout::sequence([
        strided(8 * MIB - 1604, 8, 200, 16),
        strided(24 * MIB + 5, 8, 100, 16),
        strided(33 * MIB, 8, 1, 0),
    ]);
    let dense = Layout::sequence([strided(0, 8, 10_000, 16), layout]).unwrap();
    let (store, mut data) = (Store::new(Kind::Local, Vec::new()), noise(1, dense.size() as usize));
    let windows = [0..8 * MIB, 8 * MIB..8 * MIB + 1588, 24 * MIB + 5..24 * MIB + 1597].map(Call::Map);

    let (_, made) = carry(&store, Direction::Write, &dense, &mut data, &Hints::default());
    let clusters = [0..159_992, 8 * MIB - 1604..8 * MIB].map(Call::Map);
    assert_eq!(made, [&clusters[..], &windows[1..], &[Call::Write(33 * MIB..33 * MIB + 8)]].concat());
    let mut back = vec![0; data.len()];
    let (_, made) = carry(&store, Direction::Read, &dense, &mut back, &hints("disable", "4M"));
    assert_eq!(made, [&windows[..], &[Call::Read(33 * MIB..33 * MIB + 8)]].concat());
    assert!(back == data);
}

#[test]
fn a_contiguous_access_is_one_call_unless_mapping_pays() {
    let write = |kind, len| calls(kind, Direction::Write, Layout::run(3, len), &Hints::default());
    assert_eq!(write(Kind::Remote, 9 * MIB), [Call::Write(3..9 * MIB + 3)]);
    assert_eq!(write(Kind::Local, 4096), [Call::Write(3..4099)]);
    assert_eq!(write(Kind::Local, 7 * MIB), [Call::Map(3..7 * MIB + 3)]);
}

#[test]
fn a_local_read_is_sieved_while_small_and_never_mapped_when_sparse() {
    let read = |count, stride| calls(Kind::Local, Direction::Read, strided(0, 8, count, stride), &Hints::default());
    assert_eq!(read(100, 16), [Call::Read(0..1592)]);
    assert_eq!(read(1 << 16, 16), [Call::Map(0..MIB - 8)]);
    assert_eq!(read(100, 50_000), (0..100).map(|run| Call::Read(run * 50_000..run * 50_000 + 8)).collect::<Vec<_>>());
}

#[test]
fn a_sieve_keeps_to_its_buffer_and_skips_large_holes() {
    let clusters = || Layout::sequence([strided(0, 8, 100, 16), strided(MIB, 8, 100, 16)]);
    let read = |hints| calls(Kind::Remote, Direction::Read, clusters(), &hints);
    assert_eq!(read(Hints::default()), [0..1592, MIB..MIB + 1592].map(Call::Read));
    let halves = [0..1016, 1024..1592, MIB..MIB + 1016, MIB + 1024..MIB + 1592];
    assert_eq!(read(hints("automatic", "1k")), halves.map(Call::Read));
    assert_eq!(read(hints("disable", "4M")).len(), 200);
}

#[test]
fn overlapping_reads_are_sieved_too() {
    let made = calls(Kind::Remote, Direction::Read, strided(0, 16, 4096, 8), &hints("automatic", "9k"));
    assert_eq!(made, [0, 1, 2, 3].map(|quarter| Call::Read(quarter * 8192..quarter * 8192 + 8200)));
}

#[test]
fn holes_are_rewritten_only_where_every_writer_locks() {
    let write = |kind, sieve| calls(kind, Direction::Write, strided(0, 8, 2, 16), &hints(sieve, "4M"));
    assert_eq!(write(Kind::Locking, "automatic"), [Call::Read(0..24), Call::LockedWrite(0..24)]);
    assert_eq!(write(Kind::Locking, "disable"), [0..8, 16..24].map(Call::Write));
    assert_eq!(write(Kind::Remote, "enable"), [0..8, 16..24].map(Call::Write));
}

#[test]
fn runs_that_touch_across_tiles_share_a_call() {
    let Model { layout, offsets } = Type::Sequence(vec![(0, Type::Run(4)), (4, Type::Run(8))]).model();
    let made = calls(Kind::Remote, Direction::Write, layout.repeated(2, bounds(&offsets).end), &Hints::default());
    assert_eq!(made, [0..4, 8..20, 24..32].map(Call::Write));
}

#[test]
fn many_short_runs_go_out_side_by_side_each_once() {
    let (store, layout) = (Store::new(Kind::Remote, Vec::new()), strided(0, 8, 400, 16).unwrap());
    let (moved, made) = carry(&store, Direction::Write, &layout, &mut [1; 3200], &Hints::default());
    assert_eq!((moved.unwrap(), made.len(), store.writers.lock().len()), (3200, 400, 4));
    assert_eq!(*store.bytes.lock(), [[1; 8], [0; 8]].concat().repeat(400)[..400 * 16 - 8]);
}

#[test]
fn the_first_error_ends_a_transfer() {
    for (runs, lanes) in [(50, 1), (400, 4)] {
        let (store, layout) = (Store::new(Kind::Full, Vec::new()), strided(0, 8, runs, 16).unwrap());
        let (moved, made) =
            carry(&store, Direction::Write, &layout, &mut vec![0; 8 * runs as usize], &Hints::default());
        assert_eq!((moved.unwrap_err().kind(), made.len()), (ErrorKind::NoSpace, lanes));
    }
}
