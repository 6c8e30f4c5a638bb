use super::*;

const MIB: u32 = 1 << 20;
const GIB: u64 = 1 << 30;
const EOF: u64 = u64::MAX;
const STALE: u32 = 0x1;
const PREFER_READ: u32 = 0x2;
const PREFER_WRITE: u32 = 0x4;
const EXTENSION: u32 = 0x40;
const PARITY: u32 = 0x80;

/// A component as `lfs setstripe -E end -S size -c count` makes it.
#[derive(Clone, Copy)]
struct Part {
    end: u64,
    size: u32,
    count: u16,
    flags: u32,
    pattern: u32,
    magic: u32,
}

fn part(end: u64, size: u32, count: u16) -> Part {
    Part { end, size, count, flags: 0, pattern: 1, magic: MAGIC_V1 }
}

fn flagged(flags: u32, part: Part) -> Part {
    Part { flags, ..part }
}

fn put(record: &mut [u8], offset: usize, bytes: &[u8]) {
    record[offset..offset + bytes.len()].copy_from_slice(bytes);
}

/// A `lov_comp_md_v1`. The fields that the driver has no use for are filled, to show that it reads none of them.
fn composite(mirrors: &[&[Part]]) -> Vec<u8> {
    let count = mirrors.concat().len();
    let (mut reply, mut index) = (vec![0xEE; 32 + 48 * count], 0);
    for (mirror, parts) in (1u32..).zip(mirrors) {
        let mut start = 0u64;
        for part in *parts {
            let mut record = vec![0xEE; if part.magic == MAGIC_V3 { 48 + 24 } else { 32 }];
            put(&mut record, 0, &part.magic.to_le_bytes());
            put(&mut record, 4, &part.pattern.to_le_bytes());
            put(&mut record, 24, &part.size.to_le_bytes());
            put(&mut record, 28, &part.count.to_le_bytes());
            let (entry, offset) = (32 + 48 * index, reply.len() as u32);
            put(&mut reply, entry, &((mirror << 16) + 1 + index as u32).to_le_bytes());
            put(&mut reply, entry + 4, &part.flags.to_le_bytes());
            put(&mut reply, entry + 8, &start.to_le_bytes());
            put(&mut reply, entry + 16, &part.end.to_le_bytes());
            put(&mut reply, entry + 24, &offset.to_le_bytes());
            put(&mut reply, entry + 28, &(record.len() as u32).to_le_bytes());
            reply.extend(record);
            (start, index) = (part.end, index + 1);
        }
    }
    let len = reply.len() as u32;
    put(&mut reply, 0, &[0xD0, 0x0B, 0xD6, 0x0B]);
    put(&mut reply, 4, &len.to_le_bytes());
    put(&mut reply, 14, &(count as u16).to_le_bytes());
    reply
}

fn stripes(mount: &Mount, write: bool, size: u64) -> Option<(u32, u32)> {
    File::create(mount.path()).unwrap().set_len(size).unwrap();
    let stripes = mount.open_as::<Lustre>(Create::Never, write, &[]).unwrap().facts().stripes;
    stripes.map(|stripes| (stripes.size.try_into().unwrap(), stripes.count))
}

fn written(mirrors: &[&[Part]]) -> Option<(u32, u32)> {
    stripes(&mount([Ok(composite(mirrors))]), true, 0)
}

fn read(mirrors: &[&[Part]], size: u64) -> Option<(u32, u32)> {
    stripes(&mount([Ok(composite(mirrors))]), false, size)
}

#[test]
fn the_unit_suits_every_component_and_the_count_the_last() {
    let in_a_pool = Part { magic: MAGIC_V3, ..part(3 * GIB, 3 * MIB, 4) };
    assert_eq!(written(&[&[part(GIB, MIB, 1), in_a_pool, part(EOF, 4 * MIB, 16)]]), Some((12 * MIB, 16)));
    assert_eq!(written(&[&[part(GIB, MIB, 1), part(EOF, 256 * MIB, 0)]]), Some((256 * MIB, 1)));
    for odd in [61 * MIB, 4093 * MIB] {
        assert_eq!(written(&[&[part(GIB, odd, 1), part(EOF, 2 * MIB, 8)]]), Some((2 * MIB, 8)), "no unit in common");
    }
}

#[test]
fn a_reader_goes_by_the_components_that_hold_the_data() {
    let parts = [part(GIB, MIB, 1), part(4 * GIB, 2 * MIB, 4), part(EOF, 8 * MIB, 16)];
    let found = [0, GIB, 3 * GIB, 5 * GIB, 9 * GIB].map(|size| read(&[&parts], size).unwrap());
    assert_eq!(found, [(MIB, 1), (MIB, 1), (2 * MIB, 4), (8 * MIB, 4), (8 * MIB, 16)]);
}

#[test]
fn an_extension_size_is_no_stripe_size() {
    // In KiB: 3 GiB, which would pass for stripes of 3 MiB.
    let extension = |end| flagged(EXTENSION, part(end, 3 * MIB, 0));
    let parts = [part(GIB, MIB, 2), extension(8 * GIB), part(8 * GIB, 2 * MIB, 8), extension(EOF)];
    assert_eq!(written(&[&parts]), Some((2 * MIB, 8)), "the last component is still empty");
    assert_eq!(read(&[&parts], 12 * GIB), Some((2 * MIB, 2)));
    assert_eq!(read(&[&parts], 20 * GIB), Some((2 * MIB, 8)));
}

#[test]
fn data_on_the_metadata_target_has_no_stripes() {
    let on_mdt = Part { pattern: 0x100, ..part(192 << 10, 192 << 10, 0) };
    assert_eq!(written(&[&[on_mdt, part(EOF, MIB, 4)]]), Some((MIB, 4)));
    assert_eq!(written(&[&[on_mdt]]), None);
}

#[test]
fn one_mirror_counts() {
    let [one, two, three] = [part(EOF, MIB, 1), part(EOF, 2 * MIB, 2), part(EOF, 3 * MIB, 3)];
    assert_eq!(written(&[&[one], &[two]]), Some((MIB, 1)));
    let preferring: [&[Part]; 3] = [&[one], &[flagged(PREFER_READ, two)], &[flagged(PREFER_WRITE, three)]];
    assert_eq!((read(&preferring, 9), written(&preferring)), (Some((2 * MIB, 2)), Some((3 * MIB, 3))));
    let partly_stale = [flagged(PREFER_WRITE, part(GIB, MIB, 1)), flagged(STALE, one)];
    assert_eq!(written(&[&partly_stale, &[two]]), Some((2 * MIB, 2)));
    let foreign = Part { magic: 0x0BD7_0BD0, ..one };
    assert_eq!(written(&[&[foreign], &[flagged(PARITY, two)], &[three]]), Some((3 * MIB, 3)));
}

#[test]
fn a_component_for_all_targets_has_them_counted() {
    let count = |last: Part, targets: Reply| {
        let mount = mount([Ok(composite(&[&[part(GIB, MIB, 1), last]])), targets]);
        let (_, count) = stripes(&mount, true, 0).unwrap();
        let [_, ask] = mount.calls();
        assert_eq!((ask.request, ask.argument, ask.target.join("data")), (0x8008_66A8, vec![0; 8], mount.path()));
        count
    };
    let (all, targets) = (part(EOF, MIB, 0xFFFF), || Ok(vec![160, 0, 0, 0]));
    assert_eq!(count(all, targets()), 160);
    assert_eq!(count(Part { pattern: 0x201, count: 0xFFFD, ..all }, targets()), 480);
    assert_eq!(count(Part { pattern: 0x201, count: 0xFFE0, ..all }, targets()), 2000);
    assert_eq!(count(all, Err(libc::ENOTTY)), 2000);
}

#[test]
fn a_damaged_layout_costs_only_the_stripes() {
    let whole = composite(&[&[part(GIB, MIB, 1), part(EOF, MIB, 4)]]);
    let with = |offset, bytes: &[u8]| {
        let mut reply = whole.clone();
        put(&mut reply, offset, bytes);
        reply
    };
    for (reply, cause) in [
        (with(4, &[0xFF; 4]), "longer than the reply"),
        (with(4, &[9, 0, 0, 0]), "ends in its list"),
        (with(14, &[0xFF; 2]), "ends in its list"),
        (with(32 + 8, &[0xFF; 8]), "ends before it starts"),
        (with(32 + 24, &[0xFF; 4]), "lies outside"),
        (with(32 + 24, &[0; 4]), "lies outside"),
        (with(32 + 28, &[0xFF; 4]), "lies outside"),
        (with(32 + 28, &[31, 0, 0, 0]), "cut short"),
        (whole[..whole.len() - 32].to_vec(), "its kind, 0x0, is unknown"),
    ] {
        let mount = mount([Ok(reply)]);
        assert_eq!(stripes(&mount, true, 0), None, "{cause}");
        assert!(mount.notes().concat().contains(cause), "{cause}: {:?}", mount.notes());
    }
    (0..whole.len()).for_each(|len| assert!(super::super::layout::parse(&whole[..len]).is_err(), "{len} bytes"));
}
