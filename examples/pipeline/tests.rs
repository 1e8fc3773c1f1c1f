//! Runs the example on files, as a user would.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anabranch::prelude::*;
use image::{GrayImage, Luma, Rgba, RgbaImage};
use tempfile::tempdir;

use crate::frame::Frame;
use crate::{Arguments, files, filters, run, share};

fn picture(path: &Path, seed: u64) -> PathBuf {
    let mut random = fastrand::Rng::with_seed(seed);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    GrayImage::from_fn(61, 47, |_, _| Luma([random.u8(..)])).save(path).unwrap();
    path.to_owned()
}

fn failures(images: &[PathBuf], out: &Path) -> Vec<PathBuf> {
    run(&arguments(images, out, &["cpu"], false)).unwrap()
}

fn arguments(images: &[PathBuf], out: &Path, devices: &[&str], split: bool) -> Arguments {
    let device = devices.iter().map(|&spec| spec.to_owned()).collect();
    Arguments { images: images.to_vec(), out: out.to_owned(), device, split }
}

#[track_caller]
fn assert_edges_of(input: &Path, result: &Path) {
    let grey = |path: &Path| image::open(path).unwrap().into_luma8().into_raw();
    assert_eq!(grey(result), filters::reference(&grey(input), [61, 47]));
}

#[test]
fn the_reference_gives_values_worked_out_on_paper() {
    // Blurred, the step is 0 6 31 69 94 100, and the gradient is four times the central difference.
    assert_eq!(filters::reference(&[0, 0, 0, 100, 100, 100], [6, 1]), [24, 124, 252, 252, 124, 24]);
    assert_eq!(filters::reference(&[0, 0, 0, 255, 255, 255], [1, 6]), [64, 255, 255, 255, 255, 64]);
    assert_eq!(filters::reference(&[200], [1, 1]), [0]);
}

#[test]
fn unreadable_files_are_named_and_the_others_still_done() {
    let root = tempdir().unwrap();
    let at = |name: &str| root.path().join(name);
    fs::write(at("text.png"), "not a picture").unwrap();
    for name in ["short.jpg", "short.png"] {
        let whole = fs::read(picture(&at(name), 1)).unwrap();
        fs::write(at(name), &whole[..whole.len() * 3 / 4]).unwrap();
    }
    let bad = ["missing.png", "text.png", "short.jpg", "short.png"].map(at);
    let good = picture(&at("good.v2.jpg"), 2);
    assert_eq!(
        failures(&[&bad[..2], std::slice::from_ref(&good), &bad[2..]].concat(), &at("out")),
        bad
    );
    assert_edges_of(&good, &at("out/good.v2.png"));
    assert_eq!(fs::read_dir(at("out")).unwrap().count(), 1);
}

#[test]
fn transparency_is_laid_over_white() {
    let root = tempdir().unwrap();
    let logo = root.path().join("logo.png");
    let black = |x: u32, _| Rgba([0, 0, 0, [0, 51, 255][x as usize]]);
    RgbaImage::from_fn(3, 1, black).save(&logo).unwrap();
    assert_eq!(files::read_grey(&logo).unwrap().into_raw(), [255, 204, 0]);
}

/// The test runs itself again under a limit.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux's limit on address space")]
fn image_too_large_for_the_memory_is_named_and_the_others_still_done() {
    const LIMITED: &str = "PIPELINE_TEST_LIMITED";
    /// A PNG's signature, its header for 30,000 x 30,000 pixels of RGB, and the start of its data.
    const HUGE: &[u8] =
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0u0\0\0u0\x08\x02\0\0\0\xe9\x45\x6f\xed\0\0\x01\0IDAT";
    if std::env::var_os(LIMITED).is_none() {
        let mut again = std::process::Command::new("sh");
        again
            .args(["-c", r#"ulimit -v 2000000 && exec "$0" --nocapture too_large_for_the_memory"#]);
        // Each arena of the allocator takes address space, and there are more on a larger machine.
        again.arg(std::env::current_exe().unwrap()).env(LIMITED, "1").env("MALLOC_ARENA_MAX", "2");
        let output = again.output().unwrap();
        let message = "huge.png: there is not enough memory for 30000 x 30000 pixels";
        let is_named = String::from_utf8_lossy(&output.stderr).contains(message);
        return assert!(output.status.success() && is_named, "{output:?}");
    }
    let root = tempdir().unwrap();
    let at = |name: &str| root.path().join(name);
    fs::write(at("huge.png"), HUGE).unwrap();
    let inputs = [picture(&at("before.png"), 1), at("huge.png"), picture(&at("after.png"), 2)];
    assert_eq!(failures(&inputs, &at("out")), [at("huge.png")]);
    assert_edges_of(&inputs[0], &at("out/before.png"));
    assert_edges_of(&inputs[2], &at("out/after.png"));
}

#[test]
fn results_with_one_stem_are_all_kept() {
    let root = tempdir().unwrap();
    let at = |name: &str| root.path().join(name);
    let inputs =
        [picture(&at("a/x.png"), 1), picture(&at("b/x.jpg"), 2), picture(&at("x-2.png"), 3)];
    assert!(failures(&inputs, &at("out")).is_empty());
    for (input, result) in inputs.iter().zip(["out/x.png", "out/x-3.png", "out/x-2.png"]) {
        assert_edges_of(input, &at(result));
    }
}

#[test]
fn an_input_in_the_output_folder_and_its_neighbours_are_left_alone() {
    let root = tempdir().unwrap();
    let at = |name: &str| root.path().join(name);
    let inputs = [picture(&at("other/x.jpg"), 1), picture(&at("x.png"), 2)];
    let kept = [inputs[1].clone(), picture(&at("x-2.png"), 3)];
    let before = kept.each_ref().map(|path| fs::read(path).unwrap());
    for _ in 0..2 {
        assert!(failures(&inputs, &at("other/..")).is_empty());
    }
    assert_eq!(kept.map(|path| fs::read(path).unwrap()), before);
    assert_edges_of(&inputs[0], &at("x-3.png"));
    assert_edges_of(&inputs[1], &at("x-4.png"));
    assert!(!at("x-5.png").exists());
}

#[test]
fn several_devices_give_the_results_of_one() {
    let root = tempdir().unwrap();
    let inputs = Vec::from_iter((0..7).map(|i| picture(&root.path().join(format!("{i}.png")), i)));
    let best = Device::best().unwrap().spec().to_string();
    for (devices, split) in [(&["cpu:1", &best, "cpu:0"][..], false), (&[&best, "cpu:1"], true)] {
        let out = root.path().join(split.to_string());
        assert!(run(&arguments(&inputs, &out, devices, split)).unwrap().is_empty());
        inputs
            .iter()
            .for_each(|input| assert_edges_of(input, &out.join(input.file_name().unwrap())));
    }
}

#[test]
fn split_needs_two_devices() {
    let root = tempdir().unwrap();
    for devices in [&[][..], &["cpu"], &["cpu"; 3]] {
        let error = run(&arguments(&[], root.path(), devices, true)).unwrap_err();
        assert!(error.to_string().contains("--device exactly twice"));
    }
}

#[test]
fn a_busy_device_takes_no_more_images() -> anabranch::Result<()> {
    let devices = [Device::open("cpu:0")?, Device::open("cpu:1")?];
    let lines = share::lines(&devices, false, Order::OutOfOrder)?;
    let frames = (0..21).map(|_| Frame::new(&devices[0], &lines, &[1], [1, 1]));
    let (frames, gate) = (frames.collect::<anabranch::Result<Vec<_>>>()?, UserEvent::new());
    let commands = || lines[1].blur.statistics().commands;
    let before = commands();
    frames[0].enqueue(1, &lines[1])?.wait()?;
    let (enough, start) = (commands() + 19 * (commands() - before), Instant::now());
    // The first device is busy until the second has taken all but two images.
    lines[0].blur.wait_for([&gate.event()])?;
    let tally = std::thread::scope(|scope| {
        scope.spawn(|| {
            while commands() < enough && start.elapsed() < Duration::from_secs(60) {
                std::thread::yield_now();
            }
            gate.complete();
        });
        share::share_out(&Vec::from_iter(&frames), &lines)
    })?;
    assert!(matches!(*tally.shares, [0, 21] | [1, 20] | [2, 19]), "{:?}", tally.shares);
    Ok(())
}
