//! Compiles a kernel for each kind of launch that it gets, up to a limit.
//!
//! Launches are of one kind if their groups have one size, and the same claims of the optimiser hold in them.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::{LazyLock, OnceLock};

use anabranch_ir::{Argument, Assessment, Facts, Kernel, Launch, Plan, bundle, unoptimised};
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::estimate::Estimate;
use super::grid::Shape;
use super::source::KernelSource;
use crate::backend::{Arg, Grid, Program};
use crate::device::Device;
use crate::env;
use crate::error::{CallSite, Error, Result};
use crate::order::log;

/// Whether kernels run as they were written.
pub(super) static IS_OFF: LazyLock<bool> = LazyLock::new(|| env::is_on("ANABRANCH_NO_OPTIMISER"));

/// The most sizes of group that a kernel is compiled for, and the most variants for each. Further launches share
/// the variant that assumes nothing.
const MAX_GROUP_SIZES: usize = 8;
const MAX_VARIANTS: usize = 4;

/// A launch of fewer items takes any variant that is safe for it, rather than wait for a faster one.
const MIN_DEMANDING_ITEMS: u64 = 1 << 12;

/// A variant of a kernel, ready to launch.
pub(crate) struct Compiled {
    pub(crate) kernel: Kernel,
    pub(crate) program: Program,
    pub(crate) can_fault: bool,
    pub(crate) prints: bool,
}

impl PartialEq for Compiled {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

/// What it takes to compile a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub(crate) source: &'a KernelSource,
    pub(crate) device: &'a Device,
    /// The launch that needs it.
    pub(crate) site: CallSite,
}

/// The variants for one size of group. Slots fill in order and stay, so finding a variant takes no lock.
struct ForSize {
    group_size: [u32; 3],
    plan: Plan,
    /// The positions of the arguments that decide the variant.
    deciding: Vec<usize>,
    variants: [OnceLock<Box<(Facts, Compiled)>>; MAX_VARIANTS],
}

/// What a thread has found for the latest launch of a kernel. The next is mostly the same, and finding out again would
/// take a fifth of its time.
struct Choice {
    for_size: &'static ForSize,
    grid: Grid,
    deciding: SmallVec<[Argument; 4]>,
    chosen: (&'static Compiled, Estimate),
}

/// The number of those that a thread keeps.
const CHOICES: usize = 64;

thread_local! {
    static RECENT: RefCell<[Option<Box<Choice>>; CHOICES]> = const { RefCell::new([const { None }; CHOICES]) };
}

pub(crate) struct Variants {
    /// What all are made from.
    pub(crate) kernel: Kernel,
    sizes: [OnceLock<Box<ForSize>>; MAX_GROUP_SIZES],
    general: OnceLock<Box<Compiled>>,
    /// Held while compiling, so that only launches of the same kernel wait.
    compiling: Mutex<()>,
}

impl Variants {
    pub(super) fn new(kernel: Kernel) -> Self {
        let (sizes, general, compiling) = Default::default();
        Self { kernel, sizes, general, compiling }
    }

    /// The variant and the grid for a launch, unless that has no items. Its arguments match the kernel's parameters.
    #[inline(always)]
    pub(crate) fn choose(
        &'static self,
        target: Target<'_>,
        shape: Shape,
        args: &[Arg],
    ) -> Result<Option<(&'static Compiled, Grid, Estimate)>> {
        let mut max_size = usize::MAX;
        // Only a compiled kernel tells how large its groups can be.
        while let Some(grid) =
            shape.grid(&self.kernel, max_size, &target.device.info, target.site)?
        {
            let (compiled, estimate) = self.get(target, &grid, args)?;
            max_size = compiled.program.max_group_size;
            if grid.group_size.iter().product::<u32>() as usize <= max_size {
                return Ok(Some((compiled, grid, estimate)));
            }
        }
        Ok(None)
    }

    /// A variant that is safe for a launch, and how long that takes.
    #[inline]
    fn get(
        &'static self,
        target: Target<'_>,
        grid: &Grid,
        args: &[Arg],
    ) -> Result<(&'static Compiled, Estimate)> {
        let estimate = |steps: u64| Estimate::of_launch(steps, grid, &target.device.info);
        let Some(for_size) = self.for_size(grid.group_size) else {
            return Ok((self.general(target)?, estimate(u64::MAX)));
        };
        let argument = &|position: usize| match args[position] {
            Arg::Scalar { bits: value, .. } | Arg::Shared { len: value, .. } => {
                Argument { value, offset: 0 }
            }
            Arg::Buffer { start, len } => Argument { value: len, offset: start.offset as u64 % 16 },
        };
        let deciding = || for_size.deciding.iter().map(|&position| argument(position));
        let slot = FxBuildHasher.hash_one(std::ptr::from_ref(for_size)) as usize % CHOICES;
        let is_same = |it: &&Choice| {
            std::ptr::eq(it.for_size, for_size)
                && it.grid == *grid
                && deciding().eq(it.deciding.iter().copied())
        };
        if let Ok(Some(chosen)) =
            RECENT.try_with(|recent| Some(recent.borrow()[slot].as_deref().filter(is_same)?.chosen))
        {
            return Ok(chosen);
        }
        let launch = Launch {
            groups: grid.groups,
            group_size: grid.group_size,
            items: grid.items,
            argument,
        };
        let Assessment { facts, steps } = for_size.plan.assess(&launch);
        let compiled = match for_size.exact(&facts) {
            Some(compiled) => compiled,
            None => self.nearest(target, for_size, facts, &launch)?,
        };
        let chosen = (compiled, estimate(steps));
        let _ = RECENT.try_with(|recent| {
            recent.borrow_mut()[slot] = Some(Box::new(Choice {
                for_size,
                grid: *grid,
                deciding: deciding().collect(),
                chosen,
            }));
        });
        Ok(chosen)
    }

    #[inline]
    fn for_size(&self, group_size: [u32; 3]) -> Option<&ForSize> {
        let new = || {
            let plan = Plan::new(&self.kernel, Some(group_size));
            Box::new(ForSize {
                group_size,
                deciding: plan.arguments(),
                plan,
                variants: Default::default(),
            })
        };
        let slots = if *IS_OFF || self.kernel.native.is_some() { &[][..] } else { &self.sizes };
        slots.iter().map(|slot| &**slot.get_or_init(new)).find(|it| it.group_size == group_size)
    }

    /// The best variant that there is for `facts`, or a new one if that is worth it.
    fn nearest<'a>(
        &'a self,
        target: Target<'_>,
        for_size: &'a ForSize,
        facts: Facts,
        launch: &Launch<'_>,
    ) -> Result<&'a Compiled> {
        let safe =
            for_size.variants.iter().map_while(OnceLock::get).filter(|it| facts.include(&it.0));
        let best = safe.max_by_key(|it| it.0.count()).map(|it| &it.1);
        let is_full = for_size.variants[MAX_VARIANTS - 1].get().is_some();
        match best {
            Some(best) if is_full || launch.items.iter().product::<u64>() < MIN_DEMANDING_ITEMS => {
                return Ok(best);
            }
            None if is_full => return self.general(target),
            _ => {}
        }
        let compiling = self.compiling.lock();
        if let Some(compiled) = for_size.exact(&facts) {
            return Ok(compiled);
        }
        let Some(slot) = for_size.variants.iter().find(|slot| slot.get().is_none()) else {
            drop(compiling);
            return self.nearest(target, for_size, facts, launch);
        };
        self.dump(target, &|kernel| {
            let plan = Plan::new(kernel, Some(for_size.group_size));
            plan.variant(&plan.assess(launch).facts)
        });
        let compiled = compile(target, || for_size.plan.variant(&facts))?;
        Ok(&slot.get_or_init(|| Box::new((facts, compiled))).1)
    }

    #[inline]
    fn general(&self, target: Target<'_>) -> Result<&Compiled> {
        if let Some(compiled) = self.general.get() {
            return Ok(compiled);
        }
        let _compiling = self.compiling.lock();
        if let Some(compiled) = self.general.get() {
            return Ok(compiled);
        }
        self.dump(target, &for_any_launch);
        let compiled = compile(target, || for_any_launch(&self.kernel))?;
        Ok(self.general.get_or_init(|| Box::new(compiled)))
    }

    fn dump(&self, target: Target<'_>, optimise: &dyn Fn(&Kernel) -> Kernel) {
        target.source.dump_if_asked(&target.device.info, &|lowered| match self.kernel.bundle {
            Some(it) => Some(optimise(&bundle(lowered, it.axis)?)),
            None => Some(optimise(lowered)),
        });
    }
}

impl ForSize {
    #[inline]
    fn exact(&self, facts: &Facts) -> Option<&Compiled> {
        self.variants.iter().map_while(OnceLock::get).find(|it| it.0 == *facts).map(|it| &it.1)
    }
}

/// The variant that assumes nothing.
pub(crate) fn for_any_launch(lowered: &Kernel) -> Kernel {
    match *IS_OFF {
        true => unoptimised(lowered),
        false => Plan::new(lowered, None).variant(&Facts::default()),
    }
}

fn compile(
    Target { source, device, site }: Target<'_>,
    optimise: impl FnOnce() -> Kernel,
) -> Result<Compiled> {
    let refused = |log: String| Error::Compile {
        kernel: source.name,
        device: device.spec(),
        log: log.into(),
    };
    log::compiling(site, || {
        let kernel = optimise();
        let program = device.driver.compile(&kernel).map_err(|error| refused(error.to_string()))?;
        Ok(Compiled { can_fault: kernel.can_fault(), prints: kernel.prints, kernel, program })
    })
}
