//! The real HIP runtime, as far as it goes without a GPU.

use anabranch::{Device, Error};
use anabranch_hip::{Hiprtc, Rocm};
use libtest_mimic::{Failed, Trial};

pub(crate) fn trials() -> Vec<Trial> {
    let has_gpu = std::path::Path::new("/dev/kfd").exists();
    vec![
        Trial::test("rocm::every_symbol_resolves", every_symbol_resolves),
        Trial::test(
            "rocm::unknown_architecture_is_refused_before_it_crashes_hiprtc",
            unknown_architecture,
        ),
        Trial::test("rocm::without_a_gpu_there_is_no_device_and_a_reason", no_gpu)
            .with_ignored_flag(has_gpu),
    ]
}

/// Finding it resolves the required ones.
fn every_symbol_resolves() -> Result<(), Failed> {
    assert_eq!(Rocm::find()?.table.missing(), [""; 0]);
    Ok(())
}

fn unknown_architecture() -> Result<(), Failed> {
    let hiprtc = Hiprtc::load(&Rocm::find()?)?;
    for architecture in ["gfx9999", "gfx9999:xnack-", ""] {
        assert!(hiprtc.compiler(architecture).is_err_and(|why| why.contains("cannot compile for")));
    }
    Ok(())
}

fn no_gpu() -> Result<(), Failed> {
    let error = Device::open("hip").unwrap_err();
    let message = error.to_string();
    assert!(matches!(error, Error::NoDevice { .. }), "{message}");
    assert!(
        message.contains("ROCm found no AMD GPU: hip") && message.contains("rocminfo"),
        "{message}"
    );
    assert!(Device::all().iter().all(|device| device.spec().backend() != "hip"));
    Ok(())
}
