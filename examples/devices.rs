//! Lists every device with its limits, and says why a backend has none.

use anabranch::{Backend, Capability, Device};

fn main() -> anabranch::Result<()> {
    sigpipe::reset();
    let devices = Device::all();
    for backend in Backend::all() {
        if let Some(reason) = backend.unavailable() {
            println!("{}: no devices: {reason}\n", backend.name());
        }
        for reason in backend.left_out() {
            println!("{}: left out: {reason}\n", backend.name());
        }
        devices.iter().filter(|device| device.spec().backend() == backend.name()).for_each(show);
    }
    println!("Device::best() is {}", Device::best()?);
    Ok(())
}

fn show(device: &Device) {
    let info = device.info();
    let gib = |bytes: usize| bytes as f64 / f64::from(1 << 30);
    let axes = |[x, y, z]: [usize; 3]| format!("{x} x {y} x {z}");
    let capabilities = [
        Capability::F64,
        Capability::Atomic64,
        Capability::NarrowBuffers,
        Capability::Subnormals,
        Capability::DeviceFence,
        Capability::MatrixUnits,
        Capability::Bf16MatrixUnits,
        Capability::ConcurrentSlices,
        Capability::NativeOutOfOrder,
        Capability::NativeCode,
        Capability::Checker,
    ];
    let supported: Vec<String> =
        capabilities.iter().filter(|&&it| info.supports(it)).map(Capability::to_string).collect();
    println!("{device}");
    println!("  kind           {:?}", info.kind());
    println!("  driver         {}", info.driver());
    println!(
        "  memory         {:.1} GiB, at most {:.1} GiB in a buffer",
        gib(info.memory()),
        gib(info.max_allocation())
    );
    println!(
        "  group size     {} items, within {}",
        info.max_group_size(),
        axes(info.max_group_extent())
    );
    println!("  subgroup size  {}", info.subgroup_size());
    println!("  group count    {}", axes(info.max_group_count()));
    println!("  shared memory  {} bytes", info.max_shared_memory());
    println!("  supports       {}\n", supported.join(", "));
}
