use adio_core::ErrorKind;
use adio_core::layout::{Layout, Shape};
use adio_core::view::View;
use proptest::prelude::*;

use crate::layouts::check_footprint;
use crate::model::{Cut, Type, seeded};

fn shape(offset: i64, len: u64, extent: i64) -> Shape {
    Shape { layout: Layout::run(offset, len).unwrap(), lower: 0, extent }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_view_tiles_its_filetype(
        datatype in Type::any(), gap in -20..20i64, displacement in 0..99u64, cut in Cut::any(), end in 0..1000i64,
    ) {
        let tile = datatype.model().at(3);
        prop_assume!(!tile.offsets.is_empty());
        let extent = (tile.span() + gap).max(1);
        let etype = if tile.offsets.len().is_multiple_of(4) { 4 } else { 1 };
        let view = View::new(displacement, etype, &Shape { layout: tile.layout.clone(), lower: 0, extent }).unwrap();
        let tiles = tile.at(3 + displacement as i64).repeated(4, extent);

        let (data, _) = cut.of(&tiles.offsets);
        let position = data.start / etype;
        let offsets = &tiles.offsets[(position * etype) as usize..data.end as usize];
        check_footprint(&view.footprint(position, offsets.len() as u64).unwrap(), offsets);
        if let Some(&first) = offsets.first() {
            prop_assert_eq!(view.byte_offset(position).unwrap(), first as u64);
        }

        let size = tiles.offsets.iter().max().unwrap() * end / 1000;
        let inside = tiles.offsets.iter().take_while(|&&at| at < size).count() as u64;
        prop_assert_eq!(view.end_position(size as u64), inside.div_ceil(etype));
    }
}

#[test]
fn the_default_view_shows_every_byte() {
    let view = View::default();
    assert_eq!(view.footprint(5, 1 << 50).unwrap().bounds(), 5..5 + (1 << 50));
    assert_eq!([0, 77].map(|size| view.end_position(size)), [0, 77]);
}

#[test]
fn an_empty_view_holds_only_empty_accesses() {
    for etype in [0, 4] {
        let view = View::new(16, etype, &shape(0, 0, 0)).unwrap();
        assert!(view.footprint(9, 0).unwrap().is_empty());
        assert_eq!((view.byte_offset(9).unwrap(), view.end_position(100)), (16, 0));
        assert!(view.footprint(0, 4).unwrap_err().cause().contains("filetype is empty"));
    }
}

#[test]
fn a_filetype_is_made_of_etypes() {
    for etype in [0, 4] {
        assert_eq!(View::new(0, etype, &shape(0, 6, 8)).unwrap_err().kind(), ErrorKind::Datatype);
    }
}

#[test]
fn nothing_before_a_view_can_be_reached() {
    assert_eq!(View::new(64, 4, &shape(-8, 4, 16)).unwrap_err().kind(), ErrorKind::Datatype);
    for displacement in [0, 64] {
        let backwards = View::new(displacement, 4, &shape(32, 4, -16)).unwrap();
        assert_eq!(backwards.footprint(0, 12).unwrap().bounds(), displacement..displacement + 36);
        assert_eq!(backwards.footprint(0, 16).unwrap_err().kind(), ErrorKind::Datatype);
    }
}

#[test]
fn offsets_outside_any_file_are_errors() {
    let sparse = View::new(4, 4, &shape(0, 4, 16)).unwrap();
    let failures = [
        sparse.footprint(u64::MAX, 4).map(drop),
        sparse.footprint(1 << 60, 4).map(drop),
        sparse.footprint(1, u64::MAX).map(drop),
        View::default().footprint(i64::MAX as u64, 1).map(drop),
        View::new(u64::MAX, 1, &shape(0, 1, 1)).map(drop),
    ];
    for error in failures.map(Result::unwrap_err) {
        assert!(error.kind() == ErrorKind::Argument && error.cause().contains("largest file offset"), "{error}");
    }
}
