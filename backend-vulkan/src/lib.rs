//! Anabranch's Vulkan backend, for version 1.2 and later.
//!
//! The Vulkan loader is loaded at run time, so building needs no SDK. From the top down:
//!
//! | Module | Job |
//! |---|---|
//! | `device` | What the core asks of a device. |
//! | `probes` | Small kernels that find out what Vulkan leaves to a driver. |
//! | `stream`, `graph` | Submit commands one by one, and as one command buffer. |
//! | `barriers` | Places the barriers between the commands of a batch. |
//! | `command` | One operation, and how it is recorded. |
//! | `program`, `pipeline`, `spirv`, `routines`, `parameters`, `storage` | Kernels: their pipelines, their code, their arguments and their arrays. |
//! | `context`, `queues`, `memory`, `timeline` | An open device, and what it owns. |
//! | `adapter`, `features`, `matrices`, `library` | What a device offers; the loader. |
//!
//! Programs depend on `anabranch`, not on this crate, whose interface may change in any release.

// The macros' output starts its paths with this name.
extern crate anabranch_lang as anabranch;

mod adapter;
mod barriers;
mod command;
mod context;
mod device;
mod features;
mod graph;
mod library;
mod matrices;
mod memory;
mod parameters;
mod pipeline;
mod probes;
mod program;
mod queues;
mod routines;
mod spirv;
mod storage;
mod stream;
mod timeline;

use anabranch_core::backend::{Discovery, Driver};

use adapter::Adapter;
use device::VulkanDevice;

/// The devices of every driver: discrete GPUs, then other GPUs, then software devices, then those that are left out.
pub fn discover() -> Discovery {
    let (entry, instance) = library::instance()?;
    // SAFETY: the instance is live.
    let found = unsafe { instance.enumerate_physical_devices() }.unwrap_or_default();
    let mut adapters =
        Vec::from_iter(found.into_iter().map(|it| Adapter::new(entry, instance, it)));
    if adapters.is_empty() {
        return Err(library::no_driver());
    }
    adapters.iter().flatten().for_each(Adapter::guard_against_children);
    adapters.sort_by_key(|adapter| adapter.as_ref().map_or(u8::MAX, |it| it.rank));
    let open = |adapter: Adapter| Box::new(VulkanDevice::new(adapter)) as Box<dyn Driver>;
    Ok(adapters.into_iter().map(|adapter| adapter.map(open)).collect())
}
