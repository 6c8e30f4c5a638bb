//! Random nested datatypes against the host.

use adio_core::layout::Shape;
use adio_core::memory::Buffer;
use adio_engine::ffi;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestCaseResult, TestRunner};

use super::host::{Type, encoded, runs};
use super::recipe::{Constructor, Leaf, Recipe, recipes};
use super::with_mpi;

/// Elements in each access, so that extents matter.
const COUNT: usize = 2;

/// The types that the host itself gets wrong.
fn host_errs(constructor: &Constructor, old: &Type) -> bool {
    let (is_empty, extent) = (old.size() == 0, old.bounds().1);
    match *constructor {
        // In MPI_Pack, MPICH divides by zero and Open MPI ignores the extent that it reports.
        Constructor::Struct(_) => is_empty,
        // MPICH's MPI_Pack ignores the extent that it reports.
        Constructor::Contiguous(_) if cfg!(mpich) => extent < 0,
        _ if cfg!(mpich) => false,
        // Open MPI refuses to make it.
        Constructor::Darray { .. } if is_empty => true,
        // Open MPI takes a step of -1 bytes to mean no gap.
        Constructor::Vector { stride, in_bytes, .. } => i64::from(stride) * if in_bytes { 1 } else { extent } == -1,
        _ => false,
    }
}

fn for_any(recipes: impl Strategy<Value = Recipe>, property: impl Fn(Recipe) -> TestCaseResult) {
    let recipes = recipes.prop_filter("the host is no judge", |recipe| !recipe.contains(host_errs));
    with_mpi(|| {
        let defaults = Config::default();
        let config =
            Config { cases: 4 * defaults.cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..defaults };
        TestRunner::new(config).run(&recipes, property).unwrap_or_else(|failure| panic!("{failure}"));
    });
}

/// Memory full of noise that holds `COUNT` elements.
struct Arena {
    bytes: Vec<u8>,
    origin: isize,
}

impl Arena {
    fn for_shape(shape: &Shape) -> Result<Self, TestCaseError> {
        let bounds = shape.layout.repeated(COUNT as u64, shape.extent)?.bounds();
        prop_assume!(bounds.end - bounds.start < 1 << 20 && shape.layout.size() < 1 << 16);
        let noise = |at: i64| {
            ((at as u64).wrapping_pow(2).wrapping_add(at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8
        };
        Ok(Self { origin: -bounds.start as isize, bytes: bounds.map(|at| noise(at + (1 << 30))).collect() })
    }

    fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(self.origin)
    }

    fn pack(&mut self, shape: &Shape) -> Vec<u8> {
        let buffer = unsafe { Buffer::new(self.base(), shape.layout.repeated(COUNT as u64, shape.extent).unwrap()) };
        let mut packed = vec![0; buffer.len() as usize];
        buffer.pack(&mut packed);
        packed
    }
}

#[test]
fn layouts_select_what_the_host_packs() {
    for_any(recipes(0), |recipe| {
        let datatype = recipe.build();
        let shape = datatype.shape()?;
        prop_assert_eq!((shape.lower, shape.extent), datatype.bounds());
        let mut arena = Arena::for_shape(&shape)?;
        prop_assert!(arena.pack(&shape) == unsafe { datatype.pack(arena.base(), COUNT) }, "{:?}", runs(&shape));
        Ok(())
    });
}

/// In external32 a type lies as it would in memory if its leaves were unaligned bytes.
#[test]
fn file_layouts_match_the_same_type_made_of_bytes() {
    // MPICH lets plain data move explicit bounds, and both hosts drop those of an empty type. The standard does neither.
    let is_standard =
        |recipe: &Recipe| recipe.has_explicit_bounds().is_some() && !recipe.contains(|_, old| old.size() == 0);
    for_any(recipes(1).prop_filter("disputed bounds", is_standard), |recipe| {
        let bytes = |leaf: Leaf| Type::vector(1, leaf.external_size() as i32, 1, ffi::BYTE);
        let (in_file, model) = (recipe.build().shape_in("external32")?, recipe.build_on(&bytes));
        prop_assume!(in_file.layout.size() < 1 << 16);
        prop_assert_eq!((in_file.lower, in_file.extent), model.bounds());
        prop_assert_eq!(runs(&in_file), runs(&model.shape()?));
        Ok(())
    });
}

#[test]
fn external32_converts_each_element_by_its_own_type() {
    for_any(recipes(0), |recipe| {
        let datatype = recipe.build();
        let shape = datatype.shape()?;
        let mut arena = Arena::for_shape(&shape)?;
        let signature = recipe.signature().repeat(COUNT);

        // Longs must fit in 32 bits, also where elements overlap.
        let layout = shape.layout.repeated(COUNT as u64, shape.extent)?;
        let mut offsets = layout.runs().flat_map(|(start, len)| start..start + len as i64);
        for leaf in &signature {
            for (byte, offset) in offsets.by_ref().take(leaf.size()).enumerate() {
                if matches!(leaf, Leaf::Long) && byte >= 3 {
                    arena.bytes[(arena.origin + offset as isize) as usize] = 0;
                }
            }
        }
        let packed = arena.pack(&shape);
        let (mut rest, mut expected) = (&packed[..], Vec::<u8>::new());
        for leaf in &signature {
            expected.extend(rest.split_off(..leaf.size()).unwrap()[..leaf.external_size()].iter().rev());
        }

        let converter = unsafe { datatype.converter("external32", arena.base(), COUNT) }?;
        drop(datatype);
        prop_assert!(encoded(&converter)? == expected);
        arena.bytes.fill(0);
        let last = signature.last().map_or(0, |leaf| leaf.size());
        prop_assert_eq!(converter.decode(&expected[..expected.len().saturating_sub(1)])? as usize, packed.len() - last);
        prop_assert_eq!(converter.decode(&expected)? as usize, packed.len());
        prop_assert!(arena.pack(&shape) == packed);
        Ok(())
    });
}
