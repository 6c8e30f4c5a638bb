//! Random nested datatypes, as recipes that can be built more than once.

use std::ffi::c_int;

use adio_engine::ffi::{self, MPI_Aint, MPI_Datatype};
use proptest::collection::vec;
use proptest::prelude::*;

use super::host::Type;

/// A basic type that can hold any small integer.
#[derive(Clone, Copy, Debug)]
pub enum Leaf {
    Byte,
    Short,
    Int,
    Long,
    Double,
}

#[derive(Clone, Debug)]
pub enum Recipe {
    Leaf(Leaf),
    /// `large` picks the large-count form, on a host that has them.
    Derived {
        constructor: Constructor,
        large: bool,
        old: Vec<Recipe>,
    },
}

#[derive(Clone, Debug)]
pub enum Constructor {
    Dup,
    Contiguous(i32),
    Vector {
        count: i32,
        length: i32,
        stride: i32,
        in_bytes: bool,
    },
    /// Lengths and displacements.
    Indexed {
        blocks: Vec<(i32, i32)>,
        in_bytes: bool,
    },
    IndexedBlock {
        length: i32,
        displacements: Vec<i32>,
        in_bytes: bool,
    },
    /// Block `i` has the old type `i`, modulo their number.
    Struct(Vec<(i32, i32)>),
    /// For each dimension: the elements before, in and after the subarray.
    Subarray {
        dimensions: Vec<[i32; 3]>,
        fortran: bool,
    },
    Darray {
        dimensions: Vec<Distribution>,
        process: i32,
        fortran: bool,
    },
    Resized {
        lower: i32,
        extent: i32,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Distribution {
    size: i32,
    processes: i32,
    how: c_int,
    block: c_int,
}

impl Leaf {
    pub fn datatype(self) -> MPI_Datatype {
        [ffi::BYTE, ffi::SHORT, ffi::INT, ffi::LONG, ffi::DOUBLE][self as usize]
    }

    pub fn size(self) -> usize {
        [1, 2, 4, 8, 8][self as usize]
    }

    pub fn external_size(self) -> usize {
        [1, 2, 4, 4, 8][self as usize]
    }
}

/// Recipes whose counts and lengths start at `least`.
pub fn recipes(least: i32) -> impl Strategy<Value = Recipe> {
    let leaves = prop::sample::select(&[Leaf::Byte, Leaf::Short, Leaf::Int, Leaf::Long, Leaf::Double]);
    leaves.prop_map(Recipe::Leaf).prop_recursive(4, 16, 2, move |inner| {
        (constructors(least), any::<bool>(), vec(inner, 1..4)).prop_map(|(constructor, large, mut old)| {
            old.truncate(if matches!(constructor, Constructor::Struct(_)) { old.len() } else { 1 });
            Recipe::Derived { constructor, large, old }
        })
    })
}

fn constructors(least: i32) -> impl Strategy<Value = Constructor> {
    use Constructor::*;
    let (count, displacement, flag) = (|| least..4, || -9..24, any::<bool>);
    let blocks = || vec((count(), displacement()), least as usize..5);
    let dimensions = vec([0..3, 1..3, 0..3], 1..4);
    prop_oneof![
        Just(Dup),
        count().prop_map(Contiguous),
        (count(), count(), displacement(), flag()).prop_map(|(count, length, stride, in_bytes)| Vector {
            count,
            length,
            stride,
            in_bytes
        }),
        (blocks(), flag()).prop_map(|(blocks, in_bytes)| Indexed { blocks, in_bytes }),
        (count(), vec(displacement(), least as usize..5), flag())
            .prop_map(|(length, displacements, in_bytes)| IndexedBlock { length, displacements, in_bytes }),
        blocks().prop_map(Struct),
        (dimensions, flag()).prop_map(|(dimensions, fortran)| Subarray { dimensions, fortran }),
        (vec(distributions(), 1..4), 0..27, flag()).prop_map(|(dimensions, process, fortran)| Darray {
            dimensions,
            process,
            fortran
        }),
        (displacement(), displacement()).prop_map(|(lower, extent)| Resized { lower, extent }),
    ]
}

fn distributions() -> impl Strategy<Value = Distribution> {
    (1..9, 1..4, 0..5, 1..4).prop_map(|(size, processes, kind, block): (i32, i32, i32, i32)| {
        let (how, block, processes) = match kind {
            0 => (ffi::DISTRIBUTE_NONE, ffi::DISTRIBUTE_DFLT_DARG, 1),
            1 => (ffi::DISTRIBUTE_BLOCK, ffi::DISTRIBUTE_DFLT_DARG, processes),
            2 => (ffi::DISTRIBUTE_BLOCK, size / processes + block, processes),
            3 => (ffi::DISTRIBUTE_CYCLIC, ffi::DISTRIBUTE_DFLT_DARG, processes),
            _ => (ffi::DISTRIBUTE_CYCLIC, block, processes),
        };
        Distribution { size, processes, how, block }
    })
}

/// Defines a function that calls the constructors that take these types of counts and addresses.
macro_rules! construct_with {
    ($function:ident, $count:ty, $address:ty, $contiguous:ident $vector:ident $hvector:ident $indexed:ident
     $hindexed:ident $block:ident $hblock:ident $struct:ident $subarray:ident $darray:ident $resized:ident) => {
        fn $function(constructor: &Constructor, types: &[MPI_Datatype], new: *mut MPI_Datatype) -> c_int {
            use Constructor::*;
            let old = types[0];
            let order = |fortran| if fortran { ffi::ORDER_FORTRAN } else { ffi::ORDER_C };
            let (lengths, places): (Vec<i32>, Vec<i32>) = match constructor {
                Indexed { blocks, .. } | Struct(blocks) => blocks.iter().copied().unzip(),
                IndexedBlock { displacements, .. } => (Vec::new(), displacements.clone()),
                _ => Default::default(),
            };
            let lengths = column(&lengths, |&length| length as $count);
            let (indices, bytes) = (column(&places, |&at| at as $count), column(&places, |&at| at as $address));
            let (len, lengths, indices, bytes) =
                (places.len() as _, lengths.as_ptr(), indices.as_ptr(), bytes.as_ptr());
            unsafe {
                match *constructor {
                    Dup => ffi::MPI_Type_dup(old, new),
                    Contiguous(count) => ffi::$contiguous(count as _, old, new),
                    Vector { count, length, stride, in_bytes: false } => {
                        ffi::$vector(count as _, length as _, stride as _, old, new)
                    }
                    Vector { count, length, stride, .. } => {
                        ffi::$hvector(count as _, length as _, stride as _, old, new)
                    }
                    Indexed { in_bytes: false, .. } => ffi::$indexed(len, lengths, indices, old, new),
                    Indexed { .. } => ffi::$hindexed(len, lengths, bytes, old, new),
                    IndexedBlock { length, in_bytes: false, .. } => ffi::$block(len, length as _, indices, old, new),
                    IndexedBlock { length, .. } => ffi::$hblock(len, length as _, bytes, old, new),
                    Struct(_) => {
                        let types: Vec<_> = types.iter().copied().cycle().take(places.len()).collect();
                        ffi::$struct(len, lengths, bytes, types.as_ptr(), new)
                    }
                    Subarray { ref dimensions, fortran } => ffi::$subarray(
                        dimensions.len() as _,
                        column(dimensions, |parts| parts.iter().sum::<i32>() as $count).as_ptr(),
                        column(dimensions, |parts| parts[1] as $count).as_ptr(),
                        column(dimensions, |parts| parts[0] as $count).as_ptr(),
                        order(fortran),
                        old,
                        new,
                    ),
                    Darray { ref dimensions, process, fortran } => {
                        let world = dimensions.iter().map(|axis| axis.processes).product();
                        ffi::$darray(
                            world,
                            process % world,
                            dimensions.len() as _,
                            column(dimensions, |axis| axis.size as $count).as_ptr(),
                            column(dimensions, |axis| axis.how).as_ptr(),
                            column(dimensions, |axis| axis.block).as_ptr(),
                            column(dimensions, |axis| axis.processes).as_ptr(),
                            order(fortran),
                            old,
                            new,
                        )
                    }
                    Resized { lower, extent } => ffi::$resized(old, lower as _, extent as _, new),
                }
            }
        }
    };
}

construct_with!(construct, c_int, MPI_Aint, MPI_Type_contiguous MPI_Type_vector MPI_Type_create_hvector MPI_Type_indexed
    MPI_Type_create_hindexed MPI_Type_create_indexed_block MPI_Type_create_hindexed_block MPI_Type_create_struct
    MPI_Type_create_subarray MPI_Type_create_darray MPI_Type_create_resized);
#[cfg(large_count)]
construct_with!(construct_large, i64, i64, MPI_Type_contiguous_c MPI_Type_vector_c MPI_Type_create_hvector_c
    MPI_Type_indexed_c MPI_Type_create_hindexed_c MPI_Type_create_indexed_block_c MPI_Type_create_hindexed_block_c
    MPI_Type_create_struct_c MPI_Type_create_subarray_c MPI_Type_create_darray_c MPI_Type_create_resized_c);
#[cfg(not(large_count))]
use construct as construct_large;

fn column<T, U>(rows: &[T], cell: impl Fn(&T) -> U) -> Vec<U> {
    rows.iter().map(cell).collect()
}

impl Recipe {
    pub fn build(&self) -> Type {
        self.build_on(&|leaf| Type::predefined(leaf.datatype()))
    }

    /// Builds it with other types in place of the leaves.
    pub fn build_on(&self, base: &impl Fn(Leaf) -> Type) -> Type {
        match self {
            Self::Leaf(leaf) => base(*leaf),
            Self::Derived { constructor, large, old } => {
                let old = column(old, |recipe| recipe.build_on(base));
                let construct = if *large { construct_large } else { construct };
                Type::derived(|new| construct(constructor, &column(&old, |old| old.raw), new))
            }
        }
    }

    /// `None` if some struct in it has fields with explicit bounds and fields without.
    pub fn has_explicit_bounds(&self) -> Option<bool> {
        use Constructor::*;
        let Self::Derived { constructor, old, .. } = self else { return Some(false) };
        let old = old.iter().map(Self::has_explicit_bounds).reduce(|one, other| one.filter(|_| one == other))??;
        Some(old || matches!(constructor, Subarray { .. } | Darray { .. } | Resized { .. }))
    }

    /// Whether some constructor in it, with one of its old types, `is_meant`. Inner ones are asked first.
    pub fn contains(&self, is_meant: fn(&Constructor, &Type) -> bool) -> bool {
        let Self::Derived { constructor, old, .. } = self else { return false };
        old.iter().any(|old| old.contains(is_meant) || is_meant(constructor, &old.build()))
    }

    /// The basic types of one element, in order.
    pub fn signature(&self) -> Vec<Leaf> {
        match self {
            Self::Leaf(leaf) => vec![*leaf],
            Self::Derived { constructor: Constructor::Struct(blocks), old, .. } => {
                let fields = blocks.iter().zip(old.iter().cycle());
                fields.flat_map(|(block, old)| old.signature().repeat(block.0 as usize)).collect()
            }
            Self::Derived { old, .. } => old[0].signature().repeat(self.build().size() / old[0].build().size().max(1)),
        }
    }
}
