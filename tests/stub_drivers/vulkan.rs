//! Which of Vulkan's devices are left out, and which is the best.

use anabranch::Device;

use crate::Case;
use crate::stubs::Stubs;

const LOADER: &str = "libvulkan.so.1";

/// The numbers in Vulkan's headers.
const MESA_LLVMPIPE: u32 = 13;
const DISCRETE_GPU: u32 = 2;
const CPU: u32 = 4;

#[derive(Clone, Copy)]
struct Stub {
    /// The minor version of Vulkan.
    version: u32,
    driver: u32,
    release: u32,
    kind: u32,
    has_features: bool,
}

const GPU: Stub =
    Stub { version: 2, driver: 1, release: 1, kind: DISCRETE_GPU, has_features: true };
const LAVAPIPE: Stub = Stub { driver: MESA_LLVMPIPE, release: 25, kind: CPU, ..GPU };

pub(crate) const CASES: &[Case] = &[
    ("no_vulkan_loader_says_what_to_install", |stubs| {
        stubs.build(LOADER, "", &["unrelated"]);
        stubs.expect("vulkan", "(libvulkan) was not found; install");
    }),
    ("vulkan_device_that_is_left_out_has_its_reason", |stubs| {
        expect(stubs, Stub { version: 1, ..GPU }, "vulkan", "Stub has no Vulkan 1.2");
        expect(
            stubs,
            Stub { has_features: false, ..GPU },
            "vulkan",
            "Stub has no device addresses",
        );
        expect(stubs, Stub { release: 22, ..LAVAPIPE }, "vulkan", "ends long loops early");
    }),
    ("vulkan_gpu_is_best_and_software_device_is_last", |stubs| {
        expect(stubs, GPU, "ranks", "vulkan:0 of vulkan:0 cpu:0 cpu:1");
        expect(stubs, LAVAPIPE, "ranks", "cpu:0 of cpu:0 cpu:1 vulkan:0");
    }),
];

fn expect(stubs: &Stubs, stub: Stub, part: &str, text: &str) {
    let Stub { version, driver, release, kind, has_features } = stub;
    let values = [
        ("VERSION", version),
        ("DRIVER", driver),
        ("RELEASE", release),
        ("TYPE", kind),
        ("HAS_FEATURES", has_features.into()),
    ];
    let definitions =
        String::from_iter(values.map(|(name, value)| format!("#define {name} {value}\n")));
    stubs.build(LOADER, &(definitions + include_str!("vulkan.c")), &["vkGetInstanceProcAddr"]);
    stubs.expect(part, text);
}

/// What a child prints, if `part` is this topic's.
pub(crate) fn play(part: &str) -> Option<String> {
    (part == "ranks").then(|| {
        let all = Vec::from_iter(Device::all().iter().map(|device| device.spec().to_string()));
        format!("{} of {}", Device::best().unwrap().spec(), all.join(" "))
    })
}
