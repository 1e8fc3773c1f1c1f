//! Random numbers.

use anabranch::Result;
use anabranch::library::random::{self, Philox, philox};
use anabranch::prelude::*;

use super::result;
use crate::rig::Rig;

cases![philox_gives_the_published_vectors, values_have_the_bits_of_the_hosts];

pub(crate) mod on_host {
    use super::values_have_their_distributions;
    cases_without_rig![values_have_their_distributions];
}

/// Counters, keys and results from the known-answer tests of Random123, by D. E. Shaw Research.
const VECTORS: [([u32; 4], [u32; 2], [u32; 4]); 3] = [
    ([0; 4], [0; 2], [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]),
    ([!0; 4], [!0; 2], [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]),
    (
        [0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344],
        [0xa409_3822, 0x299f_31d0],
        [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1],
    ),
];

fn philox_gives_the_published_vectors(rig: &Rig) -> Result<()> {
    #[kernel]
    fn encrypt(counter: [u32; 4], key: [u32; 2], words: &mut [[u32; 4]]) {
        words[0] = philox(counter, key);
    }
    let queue = rig.queue(Order::InOrder)?;
    for (counter, key, expected) in VECTORS {
        let on_device =
            result(&queue, 1, |words| queue.launch(encrypt(counter, key, words).over(1)))?;
        assert_eq!([on_device[0], philox(counter, key)], [expected; 2]);
    }
    let mut stream = Philox::new(5 << 32 | 6, 7 << 32 | 8);
    let words: [u32; 8] = std::array::from_fn(|_| stream.next_u32());
    assert_eq!(words[..], [0, 1].map(|block| philox([block, 0, 8, 7], [6, 5])).concat());
    Ok(())
}

#[device]
fn draws(counter: usize) -> [u32; 4] {
    let mut stream = Philox::new(9, counter as u64);
    let (first, wide) = (stream.uniform(), stream.next_u64());
    [first.to_bits(), (wide >> 20) as u32, stream.normal().to_bits(), stream.normal().to_bits()]
}

fn values_have_the_bits_of_the_hosts(rig: &Rig) -> Result<()> {
    #[kernel]
    fn draw(all: &mut [[u32; 4]]) {
        all[global_id()] = draws(global_id());
    }
    let (queue, len) = (rig.queue(Order::InOrder)?, if rig.is_oclgrind() { 100 } else { 20_000 });
    let streams = || (0..len as u64).map(|counter| Philox::new(3, counter));
    assert!(
        result(&queue, len, |all| queue.launch(draw(all).over(len)))?
            == Vec::from_iter((0..len).map(draws))
    );
    let uniform = result(&queue, len, |all| random::fill_uniform(&queue, 3, all))?;
    assert!(uniform.into_iter().eq(streams().map(|mut stream| stream.uniform())));
    let normal = result(&queue, len, |all| random::fill_normal(&queue, 3, all))?;
    assert!(normal.into_iter().eq(streams().map(|mut stream| stream.normal())));
    Ok(())
}

fn values_have_their_distributions() -> Result<()> {
    const DRAWS: usize = 100_000;
    let (mut stream, mut below) = (Philox::new(1, 2), [[0; 3]; 3]);
    for _ in 0..DRAWS {
        let mut words = stream;
        let [radius, angle] = [words.next_u32(), words.next_u32()];
        let (normal, single, double) = (stream.normal(), stream.uniform(), stream.uniform_f64());
        let radius = (-2.0
            * f64::from(((f64::from(radius as f32) + 0.5) / 2f64.powi(32)) as f32).ln())
        .sqrt();
        let exact = radius * (f64::from(angle as i32) / 2f64.powi(32) * std::f64::consts::PI).sin();
        assert!((f64::from(normal) - exact).abs() < 3e-6, "{normal} for {exact}");
        assert!((0.0..1.0).contains(&single) && (0.0..1.0).contains(&double));
        let quantiles = [(1.0 + erf(f64::from(normal) / 2f64.sqrt())) / 2.0, single.into(), double];
        for (counts, quantile) in below.iter_mut().zip(quantiles) {
            counts
                .iter_mut()
                .zip([0.01, 0.5, 0.8])
                .for_each(|(count, limit)| *count += usize::from(quantile < limit));
        }
    }
    for counts in below {
        // Four standard deviations.
        let limits = [(1000, 126), (50_000, 632), (80_000, 506)];
        assert!(
            counts.iter().zip(limits).all(|(count, (mean, most))| count.abs_diff(mean) < most),
            "{counts:?}"
        );
    }
    Ok(())
}
