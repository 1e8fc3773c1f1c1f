//! Runs the example on files, as a user would.

use std::fs;
use std::path::{Path, PathBuf};

use image::{GrayImage, Luma};
use tempfile::tempdir;

use crate::{Arguments, filters, run};

fn picture(path: &Path, seed: u64) -> PathBuf {
    let mut random = fastrand::Rng::with_seed(seed);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    GrayImage::from_fn(61, 47, |_, _| Luma([random.u8(..)])).save(path).unwrap();
    path.to_owned()
}

fn failures(images: &[PathBuf], out: &Path) -> Vec<PathBuf> {
    run(&Arguments { images: images.to_vec(), out: out.to_owned(), device: Some("cpu".to_owned()) })
        .unwrap()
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
