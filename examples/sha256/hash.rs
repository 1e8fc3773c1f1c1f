//! SHA-256 as FIPS 180-4 defines it, with one item for each message.

use std::array::from_fn;

use anabranch::prelude::*;

/// The first 32 bits of the fractions of the square roots of the first 8 primes.
pub(crate) const INITIAL: [u32; 8] = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];

/// The same for the cube roots of the first 64.
const ROUNDS: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];

/// NIST's examples: a text, how often it is repeated, and the digest. The long one is last.
pub(crate) const VECTORS: [(&str, usize, &str); 5] = [
    ("", 1, "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"),
    ("abc", 1, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
    (
        "abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq",
        1,
        "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1",
    ),
    (
        "abcdefghbcdefghicdefghijdefghijkefghijklfghijklmghijklmnhijklmnoijklmnopjklmnopqklmnopqrlmnopqrsmnopqrstnopqrstu",
        1,
        "cf5b16a778af8380036ce59e7b0492370b249b11e8f07a51afac45037afee9d1",
    ),
    ("a", 1_000_000, "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0"),
];

/// Byte `at` of the padded message, which has `padded` bytes.
#[device]
fn padded_byte(message: &[u8], padded: usize, at: usize) -> u8 {
    match message.get(at) {
        Some(&byte) => byte,
        None if at == message.len() => 0x80,
        None if padded - at <= 8 => ((message.len() * 8) >> (8 * (padded - at - 1))) as u8,
        None => 0,
    }
}

#[device]
pub(crate) fn compress(state: &mut [u32; 8], mut words: [u32; 16]) {
    let [mut a, mut b, mut c, mut d, mut e, mut f, mut g, mut h] = *state;
    #[unroll]
    for (round, constant) in ROUNDS.into_iter().enumerate() {
        if round >= 16 {
            let (x, y) = (words[(round + 1) % 16], words[(round + 14) % 16]);
            words[round % 16] = words[round % 16]
                .wrapping_add(x.rotate_right(7) ^ x.rotate_right(18) ^ (x >> 3))
                .wrapping_add(y.rotate_right(17) ^ y.rotate_right(19) ^ (y >> 10))
                .wrapping_add(words[(round + 9) % 16]);
        }
        let first = h
            .wrapping_add(e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25))
            .wrapping_add((e & f) ^ (!e & g))
            .wrapping_add(constant)
            .wrapping_add(words[round % 16]);
        let second = (a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22))
            .wrapping_add((a & b) ^ (a & c) ^ (b & c));
        (h, g, f, e) = (g, f, e, d.wrapping_add(first));
        (d, c, b, a) = (c, b, a, first.wrapping_add(second));
    }
    for (word, change) in state.iter_mut().zip([a, b, c, d, e, f, g, h]) {
        *word = word.wrapping_add(change);
    }
}

/// Message `i` is `bytes[bounds[i]..bounds[i + 1]]`.
#[kernel]
pub(crate) fn sha256(bytes: &[u8], bounds: &[usize], digests: &mut [[u32; 8]]) {
    let i = global_id();
    let message = &bytes[bounds[i]..bounds[i + 1]];
    let padded = (message.len() + 9).next_multiple_of(64);
    let mut state = INITIAL;
    for block in (0..padded).step_by(64) {
        let word =
            |word: usize| from_fn(|byte| padded_byte(message, padded, block + 4 * word + byte));
        compress(&mut state, from_fn(|i| u32::from_be_bytes(word(i))));
    }
    digests[i] = state;
}

/// The digest of each message, in hexadecimal.
pub(crate) fn digests(queue: &Queue, messages: &[String]) -> anabranch::Result<Vec<String>> {
    let mut bounds = vec![0];
    for message in messages {
        bounds.push(bounds[bounds.len() - 1] + message.len());
    }
    let (bytes, digests) =
        (queue.upload(messages.concat().as_bytes())?, queue.zeros(messages.len())?);
    queue.launch(sha256(&bytes, &queue.upload(&bounds)?, &digests).over(messages.len()))?;
    let hexadecimal = |digest: [u32; 8]| digest.map(|word| format!("{word:08x}")).concat();
    Ok(queue.read(&digests)?.into_iter().map(hexadecimal).collect())
}
