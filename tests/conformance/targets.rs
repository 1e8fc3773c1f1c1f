//! Which topics run on which devices.

use std::collections::HashSet;

use anabranch::{Backend, Capability, Device, DeviceKind};

use crate::rig::{Case, Rig};
use crate::*;

type Topics = &'static [(&'static str, &'static [Case])];

/// The topics that depend on how queues are built.
const RUNTIME: Topics = &[
    ("queue_order", queue_order::CASES),
    ("data_order", data_order::CASES),
    ("strict", strict::CASES),
    ("overlap", overlap::CASES),
    ("lifetime", lifetime::CASES),
    ("host", host::CASES),
    ("host_tasks", host_tasks::CASES),
    ("futures", futures::CASES),
    ("graphs", graphs::CASES),
    ("graphs::replays", replays::CASES),
    ("graphs::model", graph_model::CASES),
    ("failure", failure::CASES),
    ("transfers", transfers::CASES),
    ("tracing", tracing::CASES),
    ("native", native::CASES),
    ("bad_input", bad_input::CASES),
    ("model", model::CASES),
    ("soak", soak::CASES),
    ("process", process::CASES),
    ("cache", cache::CASES),
];

/// The topics that depend on how kernels are compiled.
const KERNELS: Topics = &[
    ("kernels::language", language::CASES),
    ("kernels::control", control::CASES),
    ("kernels::aggregates", aggregates::CASES),
    ("kernels::differential", differential::CASES),
    ("kernels::groups", groups::CASES),
    ("kernels::collectives", collectives::CASES),
    ("kernels::atomics", atomics::CASES),
    ("kernels::checker", checker::CASES),
    ("kernels::library", library::CASES),
    ("kernels::examples", examples::CASES),
];

/// The topics about what only GPUs are given.
const GPUS: Topics = &[("kernels::bundles", bundles::CASES), ("large", large::CASES)];

/// The topics that no device makes a difference to.
const ONCE: Topics = &[("page", page::CASES)];

/// The topics about two devices.
const PAIRS: Topics = &[("across", across::CASES), ("model", model::CASES)];

/// What some topics run on.
pub(crate) struct Target {
    pub(crate) name: String,
    /// Or why there is none.
    pub(crate) rig: Result<Rig, String>,
    pub(crate) topics: &'static [Topics],
}

pub(crate) fn targets() -> Vec<Target> {
    let mut targets = Vec::new();
    let mut add = |name: String, rig: Result<Rig, String>, topics: &'static [Topics]| {
        targets.push(Target { name, rig, topics });
    };
    for backend in Backend::all() {
        backend
            .unavailable()
            .inspect(|&why| add(backend.name().to_owned(), Err(why.to_owned()), &[]));
    }
    let mut kinds = HashSet::new();
    let rigs = Vec::from_iter(Device::all().into_iter().map(|device| Rig::new(device, false)));
    for plain in &rigs {
        let (device, native) = (&plain.device, Rig::new(plain.device.clone(), true));
        // A second device of the same kind would only compile and run the same code again.
        let is_new = kinds.insert([device.info().name(), device.info().driver()].concat());
        add(
            device.spec().to_string(),
            Ok(plain.clone()),
            if is_new { &[RUNTIME, KERNELS, GPUS] } else { &[RUNTIME] },
        );
        let native = native.has(Capability::NativeOutOfOrder).map(|()| native);
        add(format!("{}+native", device.spec()), native, &[RUNTIME]);
    }
    let whole_buffers = Rig::new(spy::without_concurrent_slices(), false);
    add("whole_buffers".to_owned(), Ok(whole_buffers.clone()), &[RUNTIME]);
    let mut add_pair = |a: &Rig, b: &Rig, names: [String; 2], offers_peer_copies: bool| {
        add(names.join(","), Ok(a.paired_with(b, true)), &[PAIRS]);
        if offers_peer_copies {
            add(names.join(",") + "+host", Ok(a.paired_with(b, false)), &[PAIRS]);
        }
    };
    for a in &rigs {
        let (spec, has_peers) = (a.device.spec(), a.device.spec().backend() != "opencl");
        for b in rigs.iter().filter(|b| b.device != a.device) {
            let names = [spec.to_string(), b.device.spec().to_string()];
            add_pair(a, b, names, has_peers && spec.backend() == b.device.spec().backend());
        }
        if let Some(twin) = twin(&a.device) {
            add_pair(a, &Rig::new(twin, false), [spec.to_string(), "twin".to_owned()], has_peers);
        }
    }
    let names = ["whole_buffers", "twin"].map(str::to_owned);
    add_pair(&whole_buffers, &Rig::new(spy::without_concurrent_slices(), false), names, false);
    add("like_a_gpu".to_owned(), Ok(Rig::new(spy::like_a_gpu().0, false)), &[GPUS]);
    add("once".to_owned(), Ok(Rig::new(rig::interpreter(32), false)), &[ONCE]);
    for lanes in [1, 64] {
        add(
            format!("subgroups_of_{lanes}"),
            Ok(Rig::new(rig::interpreter(lanes), false)),
            &[KERNELS],
        );
    }
    targets
}

/// A GPU opened a second time, which takes the paths between two GPUs of a backend as far as one can.
fn twin(device: &Device) -> Option<Device> {
    let is_gpu = device.info().kind() == DeviceKind::Gpu;
    Some(Device::from_driver("twin", is_gpu.then(|| rig::reopen(device))??))
}
