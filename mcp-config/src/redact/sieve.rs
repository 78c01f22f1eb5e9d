//! Rules out most of a text quickly, when there are too many secrets for a vectorised search.
//!
//! It looks at one short run of bytes in every few. Any secret in the text covers such a run whole,
//! within its first bytes.

/// The bits of a hash that index the table.
const HASH_BITS: u32 = 20;

pub(super) struct Sieve {
    stride: usize,
    run_length: usize,
    /// The runs at the first `stride` places of each secret, sorted, and a bit for the hash of each.
    runs: Vec<u64>,
    hashes: Vec<u64>,
}

impl Sieve {
    /// `secrets` must not be empty strings.
    pub(super) fn new<'a>(secrets: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let shortest = secrets.clone().map(<[u8]>::len).min().unwrap_or(1);
        let run_length = (shortest / 2 + 1).min(8);
        let stride = (shortest - run_length + 1).min(16);
        let mut sieve = Self {
            stride,
            run_length,
            runs: Vec::new(),
            hashes: vec![0; 1 << (HASH_BITS - 6)],
        };
        for secret in secrets {
            for place in 0..stride {
                let run = sieve.run_at(&secret[place..]);
                let (word, bit) = slot(run);
                sieve.hashes[word] |= bit;
                sieve.runs.push(run);
            }
        }
        sieve.runs.sort_unstable();
        sieve
    }

    /// A place before which no secret begins in `text`. `None` if it has none.
    pub(super) fn earliest(&self, text: &[u8]) -> Option<usize> {
        let is_suspect = |place: &usize| {
            let run = self.run_at(&text[*place..]);
            let (word, bit) = slot(run);
            self.hashes[word] & bit != 0 && self.runs.binary_search(&run).is_ok()
        };
        let suspect = (0..text.len()).step_by(self.stride).find(is_suspect)?;
        Some(suspect.saturating_sub(self.stride))
    }

    fn run_at(&self, text: &[u8]) -> u64 {
        let bytes = text.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 8];
            padded[..text.len()].copy_from_slice(text);
            padded
        });
        u64::from_le_bytes(bytes) << (64 - 8 * self.run_length)
    }
}

fn slot(run: u64) -> (usize, u64) {
    let hash = (run ^ (run >> 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - HASH_BITS);
    ((hash >> 6) as usize, 1 << (hash & 63))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_of_any_length_is_suspected_at_any_place_and_other_text_is_not() {
        for length in 1..40 {
            let secret = Vec::from_iter(b'A'..b'A' + length);
            let sieve = Sieve::new([&secret[..], &[b'z'; 50]].into_iter());
            assert_eq!(sieve.earliest(&[b' '; 99]), None);
            for (before, after) in (0..40).flat_map(|before| [(before, 0), (before, 9)]) {
                let text = [&vec![b' '; before][..], &secret, &vec![b' '; after]].concat();
                assert!(
                    sieve.earliest(&text).unwrap() <= before,
                    "{length} at {before}"
                );
            }
        }
    }
}
