//! Drivers that are absent, incomplete or peculiar, each played by a small C library in a child process.

mod cuda;
mod hip;
mod opencl;
mod stubs;
mod vulkan;

use std::path::Path;
use std::process::ExitCode;

use anabranch::{Backend, Device};
use libtest_mimic::{Arguments, Trial};

use stubs::{PART, Stubs};

type Case = (&'static str, fn(&Stubs));

fn main() -> ExitCode {
    if let Ok(part) = std::env::var(PART) {
        let topics = [cuda::play, hip::play, opencl::play, vulkan::play];
        let printed = topics.iter().find_map(|play| play(&part)).unwrap_or_else(|| open(&part));
        let has_cpu = Device::all().contains(&Device::open("cpu").unwrap());
        println!("{printed}; the CPU is there: {has_cpu}");
        return ExitCode::SUCCESS;
    }
    let real_driver = Backend::all()[0]
        .unavailable()
        .is_none_or(|reason| !reason.contains("(libcuda) was not found"))
        || Path::new("/opt/rocm").exists()
        || Path::new("/dev/kfd").exists();
    let unsuitable = real_driver || !cfg!(target_os = "linux");
    let reason = if unsuitable { " (needs Linux without an NVIDIA or AMD driver)" } else { "" };
    let trial = |(name, case): Case| {
        Trial::test(format!("{name}{reason}"), move || Ok(Stubs::new().map(|it| case(&it))?))
            .with_ignored_flag(unsuitable)
    };
    let cases = [cuda::CASES, hip::CASES, opencl::CASES, vulkan::CASES].concat();
    libtest_mimic::run(&Arguments::from_args(), cases.into_iter().map(trial).collect()).exit_code()
}

/// What a child does whose part is a device's spec.
fn open(spec: &str) -> String {
    let device = Device::open(spec);
    format!("{:?}", device.map(|it| (it.spec().to_string(), it.info().driver().to_owned())))
}
