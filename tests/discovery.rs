//! Device specs, and the choice of the best device.

use anabranch::{Device, Error};
use serial_test::serial;

fn best_with(value: &str) -> anabranch::Result<Device> {
    // SAFETY: every test here is serial, so no other thread reads the environment.
    unsafe { std::env::set_var("ANABRANCH_DEVICE", value) };
    Device::best()
}

#[test]
#[serial]
fn case_spaces_and_a_missing_index_do_not_matter() {
    for spec in ["cpu", "CPU:0", "  Cpu:0\n"] {
        assert_eq!(Device::open(spec).unwrap().spec().to_string(), "cpu:0");
    }
    assert_ne!(Device::open("cpu:1").unwrap(), Device::open("cpu:0").unwrap());
}

#[test]
#[serial]
fn opening_twice_gives_the_same_device() {
    let [first, second] = ["cpu", "cpu:0"]
        .map(|spec| Device::open(spec).unwrap().queue(anabranch::Order::InOrder).unwrap());
    assert_eq!(second.read(&first.upload(&[7]).unwrap()).unwrap(), [7]);
}

#[test]
#[serial]
fn unknown_device_is_named() {
    for spec in [
        "",
        "gpu",
        "cpu:",
        "cpu:x",
        "cpu:-1",
        "cpu:+1",
        "cpu:0:0",
        "cpu:99999999999999999999",
        "ｃｐｕ",
    ] {
        let error = Device::open(spec).unwrap_err();
        assert!(
            matches!(error, Error::InvalidSpec { .. }) && error.to_string().contains(spec),
            "{error}"
        );
    }
    for spec in ["cpu:2", "cuda:999", "opencl:999", "hip:999", "vulkan:999"] {
        let error = Device::open(spec).unwrap_err();
        assert!(
            matches!(error, Error::NoDevice { .. }) && error.to_string().contains(spec),
            "{error}"
        );
    }
}

#[test]
#[serial]
fn the_environment_overrides_the_best_device() {
    assert_eq!(best_with(" CPU:1 ").unwrap(), Device::open("cpu:1").unwrap());
    assert!(matches!(best_with("tpu"), Err(Error::InvalidSpec { .. })));
    assert_eq!(best_with("").unwrap(), Device::all()[0]);
}
