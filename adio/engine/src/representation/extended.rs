//! Between x86's 80-bit `long double` and IEEE binary128.
//!
//! Sign and exponent are alike in both. The 80-bit form has 63 bits of fraction in place of 112, and spells out the
//! leading bit that binary128 implies.

const DROPPED_BITS: u32 = 112 - 63;
const LEADING_BIT: u128 = 1 << 63;
const FRACTION: u128 = LEADING_BIT - 1;
const QUIET_NAN: u128 = LEADING_BIT >> 1;
const TOP_EXPONENT: u128 = 0x7fff;

/// Exact. The padding above the 80 bits is ignored.
pub fn to_binary128(bits: u128) -> u128 {
    let sign = bits >> 79 & 1;
    let (exponent, fraction) = match (bits >> 64 & TOP_EXPONENT, bits & LEADING_BIT != 0) {
        (0, leading) => (leading.into(), bits & FRACTION),
        (exponent, true) => (exponent, bits & FRACTION),
        // The processor takes a number that lacks its leading bit for a NaN.
        (_, false) => (TOP_EXPONENT, QUIET_NAN),
    };
    sign << 127 | exponent << 112 | fraction << DROPPED_BITS
}

/// Rounds to nearest, ties to even. `None` if that would make a finite number infinite.
pub fn from_binary128(bits: u128) -> Option<u128> {
    let (sign, magnitude) = (bits >> 127, bits << 1 >> 1);
    let infinity = TOP_EXPONENT << 112;
    let rounded = if magnitude > infinity {
        magnitude >> DROPPED_BITS | QUIET_NAN
    } else {
        // A carry out of the fraction raises the exponent, as it should.
        (magnitude + (1 << (DROPPED_BITS - 1)) - 1 + (magnitude >> DROPPED_BITS & 1)) >> DROPPED_BITS
    };
    let exponent = rounded >> 63;
    let leading = if exponent == 0 { 0 } else { LEADING_BIT };
    (exponent < TOP_EXPONENT || magnitude >= infinity)
        .then_some(sign << 79 | exponent << 64 | leading | rounded & FRACTION)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE: u128 = 0x3fff << 112;

    #[test]
    fn every_class_of_number_goes_there_and_back() {
        let pairs = [
            (0, 0),
            (0x8000 << 64, 1 << 127),
            (0x3fff_8000_0000_0000_0000, ONE),
            (0xc000_9000_0000_0000_0000, 0xc000_2000 << 96),
            (1, 1 << 49),
            (0x7fff_8000_0000_0000_0000, 0x7fff << 112),
            (0x7fff_c000_0000_0000_0000, 0x7fff_8000 << 96),
        ];
        for (extended, binary128) in pairs {
            assert_eq!(to_binary128(extended | 0xdead << 80), binary128);
            assert_eq!(from_binary128(binary128), Some(extended));
        }
    }

    #[test]
    fn ties_round_to_even_and_carry_into_the_exponent() {
        assert_eq!(from_binary128(ONE + (1 << 48)), Some(0x3fff_8000_0000_0000_0000));
        assert_eq!(from_binary128(ONE + (1 << 48) + 1), Some(0x3fff_8000_0000_0000_0001));
        assert_eq!(from_binary128(ONE + (3 << 48)), Some(0x3fff_8000_0000_0000_0002));
        assert_eq!(from_binary128(ONE - 1), Some(0x3fff_8000_0000_0000_0000));
    }

    #[test]
    fn nothing_becomes_infinite() {
        assert_eq!(from_binary128((0x7fff << 112) - 1), None);
        assert_eq!(from_binary128((0x7fff << 112) + 1), Some(0x7fff_c000_0000_0000_0000));
    }
}
