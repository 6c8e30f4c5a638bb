use adio_core::ErrorKind;
use adio_core::layout::{Footprint, Layout, MAX_DEPTH, Shape};
use adio_core::memory::Buffer;
use adio_core::view::View;
use proptest::prelude::*;

use crate::model::{Cut, Type, bounds, noise, offsets_of, runs, seeded};

pub fn check_footprint(file: &Footprint, offsets: &[i64]) {
    assert_eq!(offsets_of(file), offsets);
    assert_eq!(file.len(), offsets.len() as u64);
    let (bounds, runs) = (bounds(offsets), runs(offsets));
    assert_eq!(file.bounds(), bounds.start as u64..bounds.end as u64);
    assert_eq!(file.is_ordered(), offsets.is_sorted_by(|a, b| a < b));
    assert_eq!(file.run_count().min(2), runs.len().min(2) as u64);
    let mut before = 0;
    for &(start, len) in &runs {
        assert!((start as u64 | len).trailing_zeros() >= file.grain_shift());
        assert_eq!([before, before + len - 1].map(|byte| file.offset_of(byte)), [0, len - 1].map(|n| start as u64 + n));
        before += len;
    }
    let edges = runs.iter().step_by(runs.len() / 8 + 1).flat_map(|&(start, len)| [start, start + len as i64]);
    for offset in edges.flat_map(|edge| [(edge - 1).max(0), edge, edge + 1]).chain([0, i64::MAX]) {
        let below = offsets.iter().take_while(|&&at| at < offset).count();
        assert_eq!(file.bytes_below(offset as u64), below as u64, "below {offset}");
    }
}

fn encoded(file: &Footprint) -> Vec<u8> {
    let mut bytes = Vec::new();
    file.encode(&mut bytes);
    bytes
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn a_layout_lists_its_bytes(datatype in Type::any()) {
        let model = datatype.model();
        prop_assert_eq!(model.layout.size(), model.offsets.len() as u64);
        prop_assert_eq!(model.layout.bounds(), bounds(&model.offsets));
        prop_assert_eq!(model.layout.runs().collect::<Vec<_>>(), runs(&model.offsets));
    }

    #[test]
    fn parts_of_footprints_are_true_and_survive_encoding(
        datatype in Type::any(), low in 0..64i64, cuts in [Cut::any(), Cut::any()],
    ) {
        let model = datatype.model().at(low);
        let (mut file, mut offsets) = (Footprint::new(&model.layout).unwrap(), &model.offsets[..]);
        for cut in cuts {
            let (data, kept) = cut.of(offsets);
            (file, offsets) = (file.part(data), kept);
            check_footprint(&file, offsets);
            check_footprint(&Footprint::decode(&encoded(&file)).unwrap(), offsets);
        }
    }

    #[test]
    fn damaged_encodings_are_refused_or_sound(datatype in Type::any(), at: usize, byte: u8) {
        let mut bytes = encoded(&Footprint::new(&datatype.model().at(0).layout).unwrap());
        let at = at % bytes.len();
        prop_assert!(Footprint::decode(&bytes[..at]).is_err());
        bytes[at] = byte;
        if let Some(file) = Footprint::decode(&bytes).ok().filter(|file| file.len() < 100_000) {
            check_footprint(&file, &offsets_of(&file));
        }
    }

    #[test]
    fn packing_gathers_and_unpacking_scatters(datatype in Type::any(), cut in Cut::any()) {
        let model = datatype.model().at(0);
        let (data, offsets) = cut.of(&model.offsets);
        let source = noise(1, model.span() as usize);
        let mut memory = source.clone();
        // SAFETY: `memory` holds the layout, and is left alone while the buffer is in use.
        let buffer = unsafe { Buffer::new(memory.as_mut_ptr(), model.layout.clone()) }.part(data);
        let mut packed = vec![0; offsets.len()];
        buffer.pack(&mut packed);
        prop_assert_eq!(&packed, &offsets.iter().map(|&at| source[at as usize]).collect::<Vec<_>>());

        buffer.unpack(&packed.iter().map(|byte| !byte).collect::<Vec<_>>());
        let mut expected = source.clone();
        offsets.iter().for_each(|&at| expected[at as usize] = !source[at as usize]);
        prop_assert_eq!(memory, expected);
    }
}

#[test]
fn every_run_length_is_copied_exactly() {
    for len in 1..300 {
        let model = Type::Repeat(3, 5, Type::Run(len).into()).model();
        let mut memory = noise(len, model.span() as usize);
        let mut packed = vec![0; 3 * len as usize];
        // SAFETY: `memory` holds the layout.
        unsafe { Buffer::new(memory.as_mut_ptr(), model.layout) }.pack(&mut packed);
        assert_eq!(packed, model.offsets.iter().map(|&at| memory[at as usize]).collect::<Vec<_>>(), "{len}");
    }
}

#[test]
fn a_null_base_takes_addresses() {
    let (a, b) = ([1u8, 2], Box::new([3u8, 4]));
    let layout = Layout::sequence([&a, &*b].map(|pair| Layout::run(pair.as_ptr().expose_provenance() as i64, 2)));
    let mut packed = [0; 4];
    // SAFETY: the layout holds the addresses of `a` and `b`, which are only read.
    unsafe { Buffer::new(std::ptr::null_mut(), layout.unwrap()) }.pack(&mut packed);
    assert_eq!(packed, [1, 2, 3, 4]);
}

#[test]
fn overflow_is_an_error() {
    let word = Layout::run(0, 8).unwrap();
    let failures = [
        Layout::run(i64::MAX, 1),
        Layout::run(0, u64::MAX),
        word.shifted(i64::MAX - 7),
        word.repeated(1 << 60, 0),
        word.repeated(u64::MAX, i64::MIN),
        word.repeated(3, i64::MAX / 2),
        Layout::sequence([Layout::run(i64::MIN, 1), Layout::run(1, 1)]),
        Layout::sequence([0, 1].map(|_| Layout::run(0, 1 << 62))),
    ];
    for failure in failures {
        let error = failure.unwrap_err();
        assert!(error.kind() == ErrorKind::Datatype && error.cause().contains("overflow"), "{error}");
    }
}

#[test]
fn the_deepest_layout_works_and_a_deeper_one_is_an_error() {
    let wrap = |inner: &Layout| Layout::sequence([Ok(inner.clone()), Layout::run(inner.bounds().end + 1, 1)]);
    let mut model = Type::Repeat(9, 1, Type::Run(1).into()).model();
    for _ in 1..MAX_DEPTH {
        model.offsets.push(model.layout.bounds().end + 1);
        model.layout = wrap(&model.layout).unwrap();
    }
    assert!(wrap(&model.layout).unwrap_err().cause().contains("1024 deep"));

    let (size, extent) = (model.offsets.len(), model.span() + 1);
    let view = View::new(0, 1, &Shape { layout: model.layout, lower: 0, extent }).unwrap();
    let file = Footprint::decode(&encoded(&view.footprint(3, 3 * size as u64).unwrap())).unwrap();
    let tiled = (3..3 + 3 * size).map(|byte| model.offsets[byte % size] + (byte / size) as i64 * extent);
    check_footprint(&file, &tiled.collect::<Vec<_>>());
}

#[test]
fn a_trillion_runs_take_a_few_bytes_and_no_walk() {
    let cube = Layout::run(0, 8).and_then(|run| run.repeated(1 << 20, 16)?.repeated(1 << 20, 1 << 25)).unwrap();
    let file = Footprint::new(&cube).unwrap();
    assert_eq!((file.run_count(), file.grain_shift()), (1 << 40, 3));
    let part = Footprint::decode(&encoded(&file.part(3..file.len() - 3))).unwrap();
    assert_eq!(part.bytes_below(1 << 44), (1 << 42) - 3);
    assert!(encoded(&part).len() < 200);
}

#[test]
fn an_encoding_holds_only_its_own_part_and_shared_trees_once() {
    let ragged = |count: i64| Layout::sequence((0..count).map(|at| Layout::run(at * 16, 1 + at as u64 % 7))).unwrap();
    let tiles = Footprint::new(&ragged(100_000).repeated(2, 1 << 30).unwrap()).unwrap();
    assert!(encoded(&tiles.part(tiles.len() / 2 - 40..tiles.len() / 2 + 40)).len() < 100);

    let record = ragged(1000);
    let records = Layout::sequence((0..100).map(|at| record.shifted(at * at * 20_000))).unwrap();
    assert!(encoded(&Footprint::new(&records).unwrap()).len() < 3000);
}
