//! Which topics run on which devices.

use anabranch::{Backend, Capability, Device, DeviceKind};

use crate::rig::{Case, Rig};
use crate::simulated::Flaw;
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
    ("graphs::loops", loops::CASES),
    ("batching", batching::CASES),
    ("joins", growth::joins::CASES),
    ("failure", failure::CASES),
    ("transfers", transfers::CASES),
    ("tracing", tracing::CASES),
    ("native", native::CASES),
    ("interop", interop::CASES),
    ("interop::dlpack", tensors::CASES),
    ("bad_input", bad_input::CASES),
    ("views", views::CASES),
    ("model", model::CASES),
    ("model", model::bytes::CASES),
    ("soak", soak::CASES),
    ("process", process::CASES),
    ("process::fork", fork::CASES),
    ("cache", cache::CASES),
];

/// The topics that depend on how kernels are compiled.
const KERNELS: Topics = &[
    ("kernels::language", language::CASES),
    ("kernels::control", control::CASES),
    ("kernels::aggregates", aggregates::CASES),
    ("kernels::methods", methods::CASES),
    ("kernels::enums", enums::CASES),
    ("kernels::closures", closures::CASES),
    ("kernels::borrows", borrows::CASES),
    ("kernels::views", view_kernels::CASES),
    ("kernels::names", names::CASES),
    ("kernels::foreign", foreign::CASES),
    ("kernels::differential", differential::CASES),
    ("kernels::differential::risks", risks::CASES),
    ("kernels::optimiser", optimiser::CASES),
    ("kernels::groups", groups::CASES),
    ("kernels::collectives", collectives::CASES),
    ("kernels::atomics", atomics::CASES),
    ("kernels::checker", checker::CASES),
    ("kernels::printing", printing::CASES),
    ("kernels::tiles", tiles::CASES),
    ("kernels::library", library::CASES),
    ("kernels::library", library::folds::CASES),
    ("kernels::library", library::sorting::CASES),
    ("kernels::library", library::random::CASES),
    ("kernels::library", library::products::CASES),
    ("kernels::examples", examples::CASES),
];

/// The topics about what only GPUs are given.
const GPUS: Topics = &[("kernels::bundles", bundles::CASES), ("large", large::CASES)];

/// The topics about what only Vulkan does.
const VULKAN: Topics =
    &[("kernels::limits", vulkan::CASES), ("kernels::routines", vulkan::routines::CASES)];

/// The topics that no device makes a difference to.
const ONCE: Topics = &[("page", page::CASES), ("growth", growth::CASES)];

/// The topics about two devices.
const PAIRS: Topics = &[
    ("across", across::CASES),
    ("views", views::pairs::CASES),
    ("roaming", roaming::CASES),
    ("model", model::CASES),
    ("model", model::bytes::CASES),
];

/// What some topics run on.
pub(crate) struct Target {
    pub(crate) name: String,
    /// Or why there is none.
    pub(crate) rig: Result<Rig, String>,
    pub(crate) topics: &'static [Topics],
}

#[derive(Default)]
struct Targets(Vec<Target>);

impl Targets {
    fn add(&mut self, name: &str, rig: Result<Rig, String>, topics: &'static [Topics]) {
        self.0.push(Target { name: name.to_owned(), rig, topics });
    }

    /// Two devices that can copy to each other directly are also paired with that switched off.
    fn add_pair(&mut self, (a, first): (&str, &Rig), (b, second): (&str, &Rig), are_peers: bool) {
        self.add(&format!("{a},{b}"), Ok(first.paired_with(second, true)), &[PAIRS]);
        if are_peers {
            self.add(&format!("{a},{b}+host"), Ok(first.paired_with(second, false)), &[PAIRS]);
        }
    }

    /// Adds the first device of each kind, and one pair for each route: from every kind to every other, and
    /// to itself. Any more would only run the same code again.
    fn add_devices(&mut self) {
        let mut kinds: Vec<Vec<(String, Rig)>> = Vec::new();
        for device in Device::all() {
            let known = kinds.iter().position(|kind| are_alike(&kind[0].1.device, &device));
            let index = known.unwrap_or_else(|| {
                kinds.push(Vec::new());
                kinds.len() - 1
            });
            kinds[index].push((device.spec().to_string(), Rig::new(device, false)));
        }
        for kind in &kinds {
            let [(name, rig), others @ ..] = kind.as_slice() else { continue };
            let topics: &[Topics] = if rig.is_vulkan() {
                &[RUNTIME, KERNELS, GPUS, VULKAN]
            } else {
                &[RUNTIME, KERNELS, GPUS]
            };
            self.add(name, Ok(rig.clone()), topics);
            let native = Rig::new(rig.device.clone(), true);
            let native = native.has(Capability::NativeOutOfOrder).map(|()| native);
            self.add(&format!("{name}+native"), native, &[RUNTIME]);
            if rig.device.info().kind() == DeviceKind::Gpu || rig.is_vulkan() {
                self.add(&format!("{name}+eager"), Ok(rig.eager()), &[RUNTIME]);
            }
            if let Some(driver) = rig.is_lavapipe().then(|| rig::reopen(&rig.device)).flatten() {
                let (as_gpu, _) = spy::wrap(driver, |it| it.kind = DeviceKind::Gpu);
                self.add(&format!("{name}+as_gpu"), Ok(Rig::new(as_gpu, false)), &[GPUS]);
            }
            for (other, _) in others {
                self.add(other, Err(format!("{name} is of the same kind")), &[]);
            }

            let backend = rig.device.spec().backend();
            let has_peers = !["opencl", "vulkan"].contains(&backend);
            let sibling =
                others.first().cloned().or_else(|| Some(("twin".to_owned(), twin(&rig.device)?)));
            if let Some((other, second)) = sibling {
                self.add_pair((name, rig), (&other, &second), has_peers);
            }
            for (other, second) in kinds.iter().map(|kind| &kind[0]).filter(|(it, _)| it != name) {
                let are_peers = has_peers && backend == second.device.spec().backend();
                self.add_pair((name, rig), (other, second), are_peers);
            }
        }
    }

    /// Adds those that are built on the CPU backend, and so are on every machine.
    fn add_stand_ins(&mut self) {
        let whole_buffers = [(); 2].map(|()| Rig::new(spy::without_concurrent_slices(), false));
        self.add("whole_buffers", Ok(whole_buffers[0].clone()), &[RUNTIME]);
        self.add_pair(("whole_buffers", &whole_buffers[0]), ("twin", &whole_buffers[1]), false);

        let [gpu, twin] = [1, 2].map(|seed| Rig::new(simulated::open(seed, Flaw::None), false));
        let cpu = Rig::new(rig::cpu(32), false);
        self.add("simulated", Ok(gpu.clone()), &[RUNTIME, GPUS]);
        self.add("simulated+eager", Ok(gpu.eager()), &[RUNTIME]);
        self.add_pair(("simulated+eager", &gpu.eager()), ("twin", &twin.eager()), false);
        self.add_pair(("simulated", &gpu), ("twin", &twin), true);
        self.add_pair(("simulated", &gpu), ("cpu", &cpu), false);

        self.add("once", Ok(cpu), &[ONCE]);
        for lanes in [1, 64] {
            let rig = Rig::new(rig::cpu(lanes), false);
            self.add(&format!("subgroups_of_{lanes}"), Ok(rig), &[KERNELS]);
        }
        // Without a checker, the cases that ask for careful queues run on the engine too.
        let engines = [
            ("engine", anabranch_cpu::with_subgroups_of(32)),
            ("baseline_engine", anabranch_cpu::with_baseline_instructions(64)),
        ];
        for (name, engine) in engines {
            let (device, _) =
                spy::wrap(engine, |it| it.capabilities.retain(|it| *it != Capability::Checker));
            self.add(name, Ok(Rig::new(device, false)), &[KERNELS]);
        }
    }
}

pub(crate) fn targets() -> Vec<Target> {
    let mut targets = Targets::default();
    for backend in Backend::all() {
        if let Some(why) = backend.unavailable() {
            targets.add(backend.name(), Err(why.to_owned()), &[]);
        }
    }
    targets.add_devices();
    targets.add_stand_ins();
    targets.0
}

fn are_alike(a: &Device, b: &Device) -> bool {
    let [a, b] = [a.info(), b.info()];
    (a.name(), a.driver()) == (b.name(), b.driver())
}

/// A GPU opened a second time, which takes the paths between two GPUs of a backend as far as one can.
fn twin(device: &Device) -> Option<Rig> {
    let is_gpu = device.info().kind() == DeviceKind::Gpu;
    Some(Rig::new(Device::from_driver("twin", is_gpu.then(|| rig::reopen(device))??), false))
}
